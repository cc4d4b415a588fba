// StringNormalizer, which drops stop words and changes case.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "ops/table.h"
#include "ops/text/strings.h"
#include "ops/text/unicode.h"
#include "shared/utf8.h"

typedef enum Action { KEEP_CASE, LOWER_CASE, UPPER_CASE } Action;

// The ways in which locales differ. In Turkish, the I with a dot and that without are two letters.
typedef enum Alphabet { ALL_OF_UNICODE, ASCII, TURKISH } Alphabet;

enum { CAPITAL_DOTTED_I = 0x130, SMALL_DOTLESS_I = 0x131 };

typedef struct Normalizer {
    Alphabet alphabet;
    Action action;
    Action comparison; // what is done to a word before it is looked up
    Piece *stopwords;  // sorted
    size_t count;
} Normalizer;

static Alphabet alphabet_of(const char *locale) {
    static const char *const turkic[] = {"az", "crh", "ku", "tr"};
    size_t length = strcspn(locale, "_-.@");
    for (int at = 0; at < COUNT_OF(turkic); at++) {
        if (strlen(turkic[at]) == length && memcmp(locale, turkic[at], length) == 0) {
            return TURKISH;
        }
    }
    return strcmp(locale, "C") == 0 || strcmp(locale, "POSIX") == 0 ? ASCII : ALL_OF_UNICODE;
}

static uint32_t recased(Alphabet alphabet, Action action, uint32_t code) {
    bool lowers = action == LOWER_CASE;
    if (alphabet == TURKISH && code == (lowers ? 'I' : 'i')) {
        return lowers ? SMALL_DOTLESS_I : CAPITAL_DOTTED_I;
    }
    if (code <= INT8_MAX) {
        return code - (lowers ? 'A' : 'a') <= 'z' - 'a' ? code ^ ('a' ^ 'A') : code;
    }
    return alphabet == ASCII ? code : change_case(lowers ? TO_LOWER : TO_UPPER, code);
}

// Points `word`, which is valid UTF-8, at its new form in `buffer`.
static Status recase(Alphabet alphabet, Action action, Piece *word, Text *buffer) {
    if (action == KEEP_CASE) {
        return TENON_OK;
    }
    buffer->length = 0;
    for (size_t at = 0; at < word->size;) {
        char bytes[256];
        size_t size = 0;
        while (at < word->size && size + sizeof(uint32_t) <= sizeof bytes) {
            uint32_t code = 0;
            at += utf8_decode(word->text + at, &code);
            size += utf8_encode(recased(alphabet, action, code), bytes + size);
        }
        text_append(buffer, bytes, size);
    }
    *word = (Piece){text_string(buffer), buffer->length};
    return buffer->failed ? fail_memory() : TENON_OK;
}

static int compare_words(const void *first, const void *second) {
    const Piece *a = first;
    const Piece *b = second;
    return a->size != b->size ? (a->size > b->size) - (a->size < b->size)
                              : memcmp(a->text, b->text, a->size);
}

static void add_stopword(Op *op, const Load *load, Normalizer *normalizer, Piece word) {
    if (valid_prefix(word) < word.size) {
        op_invalid(op, "stop word %zu is not valid UTF-8", normalizer->count);
        return;
    }
    Text buffer = {0};
    Status status = recase(normalizer->alphabet, normalizer->comparison, &word, &buffer);
    word.text = status == TENON_OK ? arena_string(load->arena, word.text, word.size) : NULL;
    if (!word.text) {
        graph_fail_memory(op->graph);
    }
    normalizer->stopwords[normalizer->count++] = word;
    text_free(&buffer);
}

const void *prepare_string_normalizer(Op *op, const Load *load) {
    static const char *const actions[] = {"NONE", "LOWER", "UPPER", NULL};
    OnnxTensor words = attr_strings(op, "stopwords");
    Piece *stopwords = load_allocate(op, load, words.shape.dims[0], sizeof *stopwords);
    Normalizer *normalizer = load_allocate(op, load, 1, sizeof *normalizer);
    if (!normalizer) {
        return NULL;
    }
    *normalizer = (Normalizer){alphabet_of(attr_string(op, "locale", "")),
                               (Action)attr_choice(op, "case_change_action", actions),
                               attr_flag(op, "is_case_sensitive", false) ? KEEP_CASE : LOWER_CASE,
                               stopwords, 0};
    for (int64_t at = 0; at < words.shape.dims[0] && !op_failed(op); at++) {
        add_stopword(op, load, normalizer, listed_piece(load, words, at));
    }
    if (!op_failed(op)) {
        qsort(stopwords, normalizer->count, sizeof *stopwords, compare_words);
    }
    return normalizer;
}

// Adds the number of the string's new form to `kept`, unless it is a stop word.
static Status normalize(HostOp *op, int64_t index, Text *buffer, int32_t *kept, int64_t *count) {
    const Normalizer *normalizer = op->prepared;
    Piece word;
    TRY(utf8_at(op, &op->inputs[0], index, &word));
    if (normalizer->count > 0) {
        Piece key = word;
        TRY(recase(normalizer->alphabet, normalizer->comparison, &key, buffer));
        if (bsearch(&key, normalizer->stopwords, normalizer->count, sizeof key, compare_words)) {
            return TENON_OK;
        }
    }
    TRY(recase(normalizer->alphabet, normalizer->action, &word, buffer));
    return string_table_add(op->strings, word.text, word.size, &kept[(*count)++]);
}

Status compute_string_normalizer(HostOp *op) {
    Shape shape = op->inputs[0].shape;
    int64_t length = shape_count(&shape);
    TRY(expect_strings(&op->inputs[0], "X"));
    if (length == 0 || (shape.rank != 1 && (shape.rank != 2 || shape.dims[0] != 1))) {
        return fail(TENON_ERROR_MODEL, "X is %s, but must be [C] or [1,C], and not empty",
                    shape_text(&shape).text);
    }
    int32_t *kept = ARENA_NEW(op->scratch, int32_t, length);
    if (!kept) {
        return fail_memory();
    }
    Text buffer = {0};
    Status status = TENON_OK;
    int64_t count = 0;
    for (int64_t at = 0; at < length && status == TENON_OK; at++) {
        status = normalize(op, at, &buffer, kept, &count);
    }
    text_free(&buffer);
    TRY(status);
    shape.dims[shape.rank - 1] = max_i64(count, 1); // an empty string stands for none
    void *y = NULL;
    TRY(op->output(op, 0, TENON_STRING, shape, &y));
    memcpy(y, kept, (size_t)count * sizeof *kept);
    return TENON_OK;
}
