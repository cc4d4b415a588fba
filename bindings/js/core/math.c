// The C library's rarer functions, taken from JavaScript's Math to keep their tables out of the
// download. pow stays, since engines differ in how exact theirs is.
#include "imports.h"

#define FROM_JAVASCRIPT(name)                                                                      \
    IMPORT("math", #name) double math_##name(double x);                                            \
    double small_##name(double x) {                                                                \
        return math_##name(x);                                                                     \
    }

#define THROUGH_DOUBLE(name)                                                                       \
    float small_##name##f(float x) {                                                               \
        return (float)math_##name(x);                                                              \
    }

FROM_JAVASCRIPT(sin)
FROM_JAVASCRIPT(cos)
FROM_JAVASCRIPT(tan)
FROM_JAVASCRIPT(asin)
FROM_JAVASCRIPT(acos)
FROM_JAVASCRIPT(atan)
FROM_JAVASCRIPT(sinh)
FROM_JAVASCRIPT(cosh)
FROM_JAVASCRIPT(tanh)
FROM_JAVASCRIPT(asinh)
FROM_JAVASCRIPT(acosh)
FROM_JAVASCRIPT(atanh)
FROM_JAVASCRIPT(log)
FROM_JAVASCRIPT(log1p)

// The SIMD loops have their own sine and cosine of floats, and call these only for huge angles.
THROUGH_DOUBLE(sin)
THROUGH_DOUBLE(cos)
THROUGH_DOUBLE(tan)
