/* What the benchmarks in C share. Any failure ends the program. */
#ifndef TENON_BENCH_SUPPORT_H
#define TENON_BENCH_SUPPORT_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "../examples/check.h"

static inline void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    require(memory, "out of memory");
    return memory;
}

static inline double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static inline int ascending(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

typedef struct Path {
    char text[4096];
} Path;

static inline Path path_in(const char *folder, const char *name) {
    Path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

/* The tensor in a `.pb` file, or NULL if there is no such file. */
static inline tenon_tensor *read_tensor(const char *folder, const char *name) {
    FILE *file = fopen(path_in(folder, name).text, "rb");
    if (!file) {
        return NULL;
    }
    long size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    require(size >= 0 && fseek(file, 0, SEEK_SET) == 0, "a tensor's file cannot be read");
    void *bytes = allocate((size_t)size, 1);
    tenon_tensor *tensor = NULL;
    check(tenon_value_parse(bytes, fread(bytes, 1, (size_t)size, file), NULL, &tensor));
    free(bytes);
    fclose(file);
    return tensor;
}

/* `count` elements of a host tensor, from `first` on. */
static inline double *doubles_of(const tenon_tensor *tensor, size_t first, size_t count) {
    tenon_type type = tenon_tensor_type(tensor);
    char *start = (char *)tenon_tensor_data(tensor) + first * (size_t)tenon_type_bits(type) / 8;
    double *values = allocate(count, sizeof *values);
    tenon_tensor *part = NULL;
    check(tenon_tensor_wrap(type, &(int64_t){(int64_t)count}, 1, start, &part));
    check(tenon_tensor_read_doubles(part, values, count));
    tenon_tensor_release(part);
    return values;
}

/* The relative L2 error of the last `count` elements of `got`, against those of `expected` from
 * `first` on. It is infinite rather than NaN. */
static inline double relative_error(const tenon_tensor *got, const tenon_tensor *expected,
                                    size_t first, size_t count) {
    double *ours = doubles_of(got, tenon_tensor_count(got) - count, count);
    double *right = doubles_of(expected, first, count);
    double differences = 0;
    double squares = 0;
    for (size_t at = 0; at < count; at++) {
        differences += (ours[at] - right[at]) * (ours[at] - right[at]);
        squares += right[at] * right[at];
    }
    free(ours);
    free(right);
    return isnan(differences) ? INFINITY : sqrt(differences / squares);
}

#endif
