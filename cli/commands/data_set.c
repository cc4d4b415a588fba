/* Finds, reads and judges the data sets of a test directory. */
#include "data_set.h"

#include "failure.h"
#include "session.h"
#include "system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char PREFIX[] = "test_data_set_";

static bool is_data_set(const char *name) {
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0) {
        return false;
    }
    const char *number = name + strlen(PREFIX);
    return *number && strspn(number, "0123456789") == strlen(number);
}

static int by_number(const void *left, const void *right) {
    double first = strtod(*(const char *const *)left + strlen(PREFIX), NULL);
    double second = strtod(*(const char *const *)right + strlen(PREFIX), NULL);
    return (first > second) - (first < second);
}

bool data_sets_list(const char *directory, Strings *names) {
    Strings entries = {0};
    if (!folder_list(directory, &entries)) {
        return false;
    }
    for (size_t i = 0; i < entries.count; i++) {
        if (is_data_set(entries.items[i])) {
            strings_add(names, entries.items[i]);
        }
    }
    if (names->count == 0) {
        return fail("%s holds no %sN folder (for the tests inside a folder, pass FOLDER/*/)",
                    directory, PREFIX);
    }
    qsort((void *)names->items, names->count, sizeof *names->items, by_number);
    return true;
}

static const char *tensor_path(const char *data_set, const char *kind, size_t index) {
    return path_join(data_set, format("%s_%zu.pb", kind, index));
}

/* After the inputs, a data set may replace the first few of the overridable initializers. */
static size_t file_count(const tenon_session *session, const char *data_set, const char *kind) {
    if (strcmp(kind, "input") != 0) {
        return tenon_session_output_count(session);
    }
    size_t count = tenon_session_input_count(session);
    size_t most = count + tenon_session_overridable_count(session);
    while (count < most && path_exists(tensor_path(data_set, kind, count))) {
        count++;
    }
    return count;
}

bool data_set_check(const tenon_session *session, const char *data_set, const char *kind) {
    size_t count = file_count(session, data_set, kind);
    for (size_t i = 0; i <= count; i++) {
        const char *path = tensor_path(data_set, kind, i);
        if (path_exists(path) != (i < count)) {
            return fail("%s is %s: the model has %zu %s%s", path,
                        i < count ? "missing" : "one too many", count, kind, count == 1 ? "" : "s");
        }
    }
    return true;
}

static bool read_tensor(const char *path, tenon_value_info declared, Tensors *tensors) {
    Bytes bytes = {0};
    if (!file_read(path, &bytes)) {
        return false;
    }
    tenon_tensor *tensor = NULL;
    bool ok =
        succeeded(tenon_value_parse(bytes.data, bytes.size, &declared, &tensor)) || fail_in(path);
    tensors_add(tensors, tensor);
    free(bytes.data);
    return ok;
}

bool data_set_read(const tenon_session *session, const char *data_set, const char *kind,
                   Tensors *tensors) {
    bool is_input = strcmp(kind, "input") == 0;
    size_t count = file_count(session, data_set, kind);
    bool ok = data_set_check(session, data_set, kind);
    for (size_t i = 0; ok && i < count; i++) {
        tenon_value_info declared = (is_input ? session_input : session_output)(session, i);
        bool overrides = is_input && i >= tenon_session_input_count(session);
        if (overrides) {
            tenon_session_get_overridable(session, i - tenon_session_input_count(session),
                                          &declared);
        }
        ok = read_tensor(tensor_path(data_set, kind, i), declared, tensors);
        if (ok && overrides) {
            tensors->items[tensors->count - 1].name = declared.name;
        }
    }
    return ok;
}

bool data_set_judge(const tenon_session *session, Tensors actual, Tensors expected,
                    const Tolerance *tolerance, Difference *worst) {
    *worst = (Difference){0};
    for (size_t i = 0; i < expected.count; i++) {
        Difference difference;
        if (!difference_measure(actual.items[i].tensor, expected.items[i].tensor, tolerance,
                                &difference)) {
            return false;
        }
        worst->error = fmax(worst->error, difference.error);
        if (difference.mismatch && !worst->mismatch) {
            const char *name = session_output(session, i).name;
            worst->mismatch = format("output \"%s\" %s", name, difference.mismatch);
        }
    }
    return true;
}
