/* Times a decoder of make_decoder.py: its prompt, and then its tokens one by one, each from a token
 * in host memory to logits in host memory, with the cache on the device.
 *
 *   bench_decoding [--batch N] FOLDER PROVIDER [SETTINGS [ROUNDS [profile]]]
 *
 * All samples of a batch get the same tokens, and the last one's logits are checked.
 * It prints JSON, with the times of the best round after the first. Every step's logits are checked
 * in one more round, which is not timed. */
#define _POSIX_C_SOURCE 200809L
#include <string.h>

#include "support.h"

enum { FOLDER = 1, PROVIDER, SETTINGS, ROUNDS, PROFILE };
enum { IDS, MASK, FIRST_PAST };
enum { MAX_PORTS = 256, DEFAULT_ROUNDS = 3, TABLE_BYTES = 1 << 20 };

typedef struct Decoder {
    tenon_session *session;
    size_t cache_count;
    tenon_binding inputs[MAX_PORTS];
    tenon_binding outputs[MAX_PORTS];
    tenon_context *places[MAX_PORTS];
    tenon_tensor *prompt;
    tenon_tensor *tokens;
    tenon_tensor *expected;
    tenon_tensor *logits[2]; /* of the prompt, and of a token */
    int64_t *ids;
    int64_t *ones;
    int64_t batch;
    int64_t length;
    double host_ms; /* of the latest step, until all its work had been given to the device */
} Decoder;

typedef struct Round {
    double prompt_ms;
    double tokens_ms;
    double host_ms; /* of the tokens */
    double error;
} Round;

static void replace(tenon_binding *binding, tenon_tensor *tensor) {
    tenon_tensor_release(binding->tensor);
    binding->tensor = tensor;
}

static void bind_rows(tenon_binding *binding, int64_t *values, int64_t rows, int64_t count) {
    tenon_tensor *tensor = NULL;
    check(tenon_tensor_wrap(TENON_INT64, (int64_t[]){rows, count}, 2, values, &tensor));
    replace(binding, tensor);
}

static void empty_cache(Decoder *decoder) {
    decoder->length = 0;
    for (size_t at = FIRST_PAST; at < FIRST_PAST + decoder->cache_count; at++) {
        tenon_value_info info = {.size = sizeof info};
        tenon_tensor *empty = NULL;
        check(tenon_session_get_input(decoder->session, at, &info));
        check(tenon_tensor_create(
            info.type, (int64_t[]){decoder->batch, info.shape[1], 0, info.shape[3]}, 4, &empty));
        replace(&decoder->inputs[at], empty);
    }
}

static double step_ms(Decoder *decoder, const int64_t *ids, int64_t count, tenon_tensor *logits) {
    for (int64_t at = 0; at < decoder->batch * count; at++) {
        decoder->ids[at] = ids[at % count];
    }
    double start = now_ms();
    decoder->length += count;
    bind_rows(&decoder->inputs[IDS], decoder->ids, decoder->batch, count);
    bind_rows(&decoder->inputs[MASK], decoder->ones, decoder->batch, decoder->length);
    decoder->outputs[0].tensor = logits;
    tenon_run_options options = {.size = sizeof options,
                                 .inputs = decoder->inputs,
                                 .input_count = FIRST_PAST + decoder->cache_count,
                                 .outputs = decoder->outputs,
                                 .output_count = 1 + decoder->cache_count,
                                 .output_contexts = decoder->places};
    tenon_run *run = NULL;
    check(tenon_run_start(decoder->session, &options, &run));
    decoder->host_ms = now_ms() - start;
    check(tenon_run_wait(run));
    for (size_t at = 0; at < decoder->cache_count; at++) {
        tenon_tensor_retain(tenon_run_output(run, 1 + at));
        replace(&decoder->inputs[FIRST_PAST + at], tenon_run_output(run, 1 + at));
    }
    tenon_run_release(run);
    return now_ms() - start;
}

static Round play(Decoder *decoder, bool checks) {
    size_t vocabulary = (size_t)tenon_tensor_shape(decoder->expected)[1];
    int64_t *tokens = tenon_tensor_data(decoder->tokens);
    Round round = {0};
    empty_cache(decoder);
    for (size_t at = 0; at <= tenon_tensor_count(decoder->tokens); at++) {
        tenon_tensor *logits = decoder->logits[at > 0];
        if (checks) {
            memset(tenon_tensor_data(logits), 0, tenon_tensor_bytes(logits));
        }
        if (at == 0) {
            round.prompt_ms = step_ms(decoder, tenon_tensor_data(decoder->prompt),
                                      (int64_t)tenon_tensor_count(decoder->prompt), logits);
        } else {
            round.tokens_ms += step_ms(decoder, &tokens[at - 1], 1, logits);
            round.host_ms += decoder->host_ms;
        }
        if (checks) {
            double error = relative_error(logits, decoder->expected, at * vocabulary, vocabulary);
            round.error = fmax(round.error, error);
        }
    }
    return round;
}

static void open_decoder(Decoder *decoder, const char *folder, const char *provider,
                         const char *settings) {
    tenon_context_options context = {.size = sizeof context, .settings = settings};
    tenon_session_options options = {
        .size = sizeof options, .providers = provider, .context_options = &context, .strict = true};
    check(tenon_session_create(path_in(folder, "model.onnx").text, &options, &decoder->session));
    tenon_context *device = tenon_session_context(decoder->session, 0);
    decoder->cache_count = tenon_session_output_count(decoder->session) - 1;
    decoder->prompt = read_tensor(folder, "prompt.pb");
    decoder->tokens = read_tensor(folder, "tokens.pb");
    decoder->expected = read_tensor(folder, "logits.pb");
    require(decoder->prompt && decoder->tokens && decoder->expected &&
                FIRST_PAST + decoder->cache_count <= MAX_PORTS,
            "the folder is not one of make_decoder.py's");
    for (size_t at = 0; at < decoder->cache_count; at++) {
        decoder->places[1 + at] = device;
    }
    size_t prompt = tenon_tensor_count(decoder->prompt);
    for (int is_token = 0; is_token < 2; is_token++) {
        int64_t shape[] = {decoder->batch, is_token ? 1 : (int64_t)prompt,
                           tenon_tensor_shape(decoder->expected)[1]};
        check(
            tenon_tensor_create_near(device, TENON_FLOAT16, shape, 3, &decoder->logits[is_token]));
    }
    size_t longest = (size_t)decoder->batch * (prompt + tenon_tensor_count(decoder->tokens));
    decoder->ids = allocate(longest, sizeof *decoder->ids);
    decoder->ones = allocate(longest, sizeof *decoder->ones);
    for (size_t at = 0; at < longest; at++) {
        decoder->ones[at] = 1;
    }
}

static void print_profile(void *user, const tenon_profile *profile) {
    tenon_profile_print(profile, TENON_PROFILE_TABLE, user, TABLE_BYTES);
    fputs(user, stderr);
}

/* The prompt's table, and the first token's. */
static void profile(Decoder *decoder) {
    static char table[TABLE_BYTES];
    check(tenon_session_set_profiler(decoder->session, print_profile, table));
    empty_cache(decoder);
    step_ms(decoder, tenon_tensor_data(decoder->prompt),
            (int64_t)tenon_tensor_count(decoder->prompt), decoder->logits[0]);
    step_ms(decoder, tenon_tensor_data(decoder->tokens), 1, decoder->logits[1]);
}

int main(int count, char **arguments) {
    static Decoder decoder = {.batch = 1};
    if (count > 2 && strcmp(arguments[1], "--batch") == 0) {
        decoder.batch = strtol(arguments[2], NULL, 10);
        arguments += 2;
        count -= 2;
    }
    require(count > PROVIDER && decoder.batch > 0,
            "usage: bench_decoding [--batch N] FOLDER PROVIDER [SETTINGS [ROUNDS [profile]]]");
    open_decoder(&decoder, arguments[FOLDER], arguments[PROVIDER],
                 count > SETTINGS ? arguments[SETTINGS] : NULL);
    Round first = play(&decoder, false);
    Round best = first;
    for (long left = count > ROUNDS ? strtol(arguments[ROUNDS], NULL, 10) : DEFAULT_ROUNDS;
         left > 0; left--) {
        Round round = play(&decoder, false);
        best.prompt_ms = fmin(best.prompt_ms, round.prompt_ms);
        best.host_ms = fmin(best.host_ms, round.host_ms);
        best.tokens_ms = fmin(best.tokens_ms, round.tokens_ms);
    }
    double error = play(&decoder, true).error;
    tenon_session_stats stats = {.size = sizeof stats};
    check(tenon_session_get_stats(decoder.session, &stats));
    double tokens = (double)tenon_tensor_count(decoder.tokens);
    printf("{\"first_ms\": %.3f, \"prompt_ms\": %.3f, \"token_ms\": %.4f, \"host_ms\": %.4f, "
           "\"dispatches\": %zu, \"error\": %.3g}\n",
           first.prompt_ms, best.prompt_ms, best.tokens_ms / tokens, best.host_ms / tokens,
           (size_t)stats.dispatches, fmin(error, 1e30));
    if (count > PROFILE) {
        profile(&decoder);
    }
    return EXIT_SUCCESS;
}
