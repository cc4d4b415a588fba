/* Element-wise tolerances and the relative L2 error. */
#include "difference.h"

#include "tensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double DEFAULT_RELATIVE = 1e-3;
static const double DEFAULT_ABSOLUTE = 1e-5;
static const double DEFAULT_16_BIT = 1e-2;

typedef struct Side {
    const tenon_tensor *tensor;
    double *values;
    const uint64_t *words; /* of 64-bit integers, which doubles would round; else NULL */
} Side;

static Side read_side(tenon_tensor *tensor) {
    tenon_type type = tenon_tensor_type(tensor);
    bool is_wide = type == TENON_INT64 || type == TENON_UINT64;
    return (Side){tensor, tensor_doubles(tensor), is_wide ? tenon_tensor_data(tensor) : NULL};
}

static bool is_same(double actual, double expected) {
    return actual == expected || (isnan(actual) && isnan(expected));
}

static double relative_error(const double *actual, const double *expected, size_t count) {
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(actual[i]) || !isfinite(expected[i])) {
            if (!is_same(actual[i], expected[i])) {
                return INFINITY;
            }
        } else if (fabs(expected[i]) > largest) {
            largest = fabs(expected[i]);
        }
    }
    double unit = largest > 0 ? largest : 1; /* keeps the squares within range */
    double error_squares = 0;
    double expected_squares = 0;
    for (size_t i = 0; i < count; i++) {
        if (isfinite(expected[i])) {
            double error = (actual[i] - expected[i]) / unit;
            error_squares += error * error;
            expected_squares += (expected[i] / unit) * (expected[i] / unit);
        }
    }
    return sqrt(largest > 0 ? error_squares / expected_squares : error_squares);
}

static const char *element_text(Side side, size_t index) {
    tenon_type type = tenon_tensor_type(side.tensor);
    if (!side.words) {
        return format("%.*g", type_kind(type) == KIND_FLOAT ? 9 : 10, side.values[index]);
    }
    return type == TENON_INT64 ? format("%" PRId64, (int64_t)side.words[index])
                               : format("%" PRIu64, side.words[index]);
}

static const char *position_text(const tenon_tensor *tensor, size_t index) {
    int64_t position[TENON_MAX_RANK] = {0};
    size_t rank = tenon_tensor_rank(tensor);
    for (size_t axis = rank; axis-- > 0;) {
        size_t size = (size_t)tenon_tensor_shape(tensor)[axis];
        position[axis] = (int64_t)(index % size);
        index /= size;
    }
    return shape_text(position, rank);
}

typedef struct Bounds {
    double relative;
    double absolute;
} Bounds;

static Bounds element_bounds(tenon_type type, const Tolerance *tolerance) {
    if (type_kind(type) != KIND_FLOAT) {
        return (Bounds){0, 0};
    }
    if (tolerance->max_error.is_given) {
        return (Bounds){0, INFINITY}; /* only a wrong NaN or infinity counts */
    }
    bool is_16_bit = type_is_16_bit_float(type);
    return (Bounds){number_or(tolerance->relative, is_16_bit ? DEFAULT_16_BIT : DEFAULT_RELATIVE),
                    number_or(tolerance->absolute, is_16_bit ? DEFAULT_16_BIT : DEFAULT_ABSOLUTE)};
}

static bool is_close(double actual, double expected, Bounds bounds) {
    if (!isfinite(actual) || !isfinite(expected)) {
        return is_same(actual, expected);
    }
    return fabs(actual - expected) <= bounds.absolute + bounds.relative * fabs(expected);
}

static const char *element_mismatch(Side actual, Side expected, const Tolerance *tolerance) {
    Bounds bounds = element_bounds(tenon_tensor_type(actual.tensor), tolerance);
    size_t count = tenon_tensor_count(actual.tensor);
    size_t wrong = 0;
    size_t first = 0;
    for (size_t i = count; i-- > 0;) {
        bool is_right = actual.words && expected.words
                            ? actual.words[i] == expected.words[i]
                            : is_close(actual.values[i], expected.values[i], bounds);
        if (!is_right) {
            wrong++;
            first = i;
        }
    }
    if (wrong == 0) {
        return NULL;
    }
    return format("differs in %zu of %zu elements, first at %s: %s instead of %s", wrong, count,
                  position_text(actual.tensor, first), element_text(actual, first),
                  element_text(expected, first));
}

static const char *form_mismatch(const tenon_tensor *actual, const tenon_tensor *expected) {
    if (tenon_tensor_type(actual) != tenon_tensor_type(expected)) {
        return format("has type %s instead of %s", tenon_type_name(tenon_tensor_type(actual)),
                      tenon_type_name(tenon_tensor_type(expected)));
    }
    const char *shape = tensor_shape_text(actual);
    const char *expected_shape = tensor_shape_text(expected);
    return strcmp(shape, expected_shape) == 0
               ? NULL
               : format("has shape %s instead of %s", shape, expected_shape);
}

static Difference measure_strings(const tenon_tensor *actual, const tenon_tensor *expected) {
    for (size_t i = 0; i < tenon_tensor_count(actual); i++) {
        size_t size = 0;
        size_t expected_size = 0;
        const char *text = tenon_tensor_string(actual, i, &size);
        const char *expected_text = tenon_tensor_string(expected, i, &expected_size);
        if (size != expected_size || memcmp(text, expected_text, size) != 0) {
            return (Difference){INFINITY, format("differs at %s: \"%.64s\" instead of \"%.64s\"",
                                                 position_text(actual, i), text, expected_text)};
        }
    }
    return (Difference){0};
}

static bool measure_items(tenon_tensor *actual, tenon_tensor *expected, const Tolerance *tolerance,
                          Difference *worst) {
    static const char *const KINDS[] = {"a tensor", "a sequence", "absent", "a map"};
    size_t length = tenon_sequence_length(actual);
    *worst = (Difference){0};
    if (tenon_tensor_kind(actual) != tenon_tensor_kind(expected)) {
        *worst =
            (Difference){INFINITY, format("is %s, expected %s", KINDS[tenon_tensor_kind(actual)],
                                          KINDS[tenon_tensor_kind(expected)])};
    } else if (length != tenon_sequence_length(expected)) {
        *worst = (Difference){INFINITY, format("has %zu items, expected %zu", length,
                                               tenon_sequence_length(expected))};
    }
    for (size_t i = 0; i < length && !worst->mismatch; i++) {
        Difference item;
        if (!difference_measure(tenon_sequence_item(actual, i), tenon_sequence_item(expected, i),
                                tolerance, &item)) {
            return false;
        }
        *worst = (Difference){fmax(worst->error, item.error),
                              item.mismatch ? format("item %zu %s", i, item.mismatch) : NULL};
    }
    return true;
}

bool difference_measure(tenon_tensor *actual, tenon_tensor *expected, const Tolerance *tolerance,
                        Difference *difference) {
    if (tenon_map_keys(actual) && tenon_map_keys(expected)) {
        return difference_measure(tenon_map_keys(actual), tenon_map_keys(expected), tolerance,
                                  difference) &&
               (difference->mismatch ||
                difference_measure(tenon_map_values(actual), tenon_map_values(expected), tolerance,
                                   difference));
    }
    if (tenon_tensor_kind(actual) != TENON_TENSOR || tenon_tensor_kind(expected) != TENON_TENSOR) {
        return measure_items(actual, expected, tolerance, difference);
    }
    *difference = (Difference){INFINITY, form_mismatch(actual, expected)};
    if (difference->mismatch) {
        return true;
    }
    if (tenon_tensor_type(actual) == TENON_STRING) {
        *difference = measure_strings(actual, expected);
        return true;
    }
    Side ours = read_side(actual);
    Side theirs = read_side(expected);
    bool ok = ours.values && theirs.values;
    if (ok) {
        double error = relative_error(ours.values, theirs.values, tenon_tensor_count(actual));
        double most = number_or(tolerance->max_error, INFINITY);
        const char *mismatch = element_mismatch(ours, theirs, tolerance);
        if (!mismatch && error > most) {
            mismatch = format("has a relative error of %.3g, above %.3g", error, most);
        }
        *difference = (Difference){error, mismatch};
    }
    free(ours.values);
    free(theirs.values);
    return ok;
}
