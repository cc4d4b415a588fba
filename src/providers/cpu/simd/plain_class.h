// The plain loops of one class. Included once for each, with NUMBER as its C type and NAMED(name)
// giving its functions their names. A float class defines MATH(name), for the C library's function,
// and an integer class LOWEST and HIGHEST.

// Arithmetic is done in Wide, where it wraps rather than overflows.
#ifdef MATH
#define Wide NUMBER
#define IS_NAN(x) isnan(x)
#define FROM_REAL(x) ((NUMBER)(x))
#define LOWEST (-INFINITY)
#else
#define Wide uint64_t
#define IS_NAN(x) false
#define FROM_REAL(x) NAMED(saturate)(x)
#endif

static inline NUMBER NAMED(least)(NUMBER a, NUMBER b) {
    return b < a || IS_NAN(b) ? b : a;
}

static inline NUMBER NAMED(most)(NUMBER a, NUMBER b) {
    return b > a || IS_NAN(b) ? b : a;
}

#ifdef MATH
static void NAMED(map_own)(const Mapping *mapping) {
    switch (mapping->function) {
        UNARY(ABS, MATH(fabs)(a))
        UNARY(FLOOR, MATH(floor)(a))
        UNARY(CEIL, MATH(ceil)(a))
        UNARY(ROUND, MATH(nearbyint)(a))
        UNARY(SQRT, MATH(sqrt)(a))
        UNARY(EXP, MATH(exp)(a))
        UNARY(LOG, MATH(log)(a))
        UNARY(LOG1P, MATH(log1p)(a))
        UNARY(SIN, MATH(sin)(a))
        UNARY(COS, MATH(cos)(a))
        UNARY(TAN, MATH(tan)(a))
        UNARY(ASIN, MATH(asin)(a))
        UNARY(ACOS, MATH(acos)(a))
        UNARY(ATAN, MATH(atan)(a))
        UNARY(SINH, MATH(sinh)(a))
        UNARY(COSH, MATH(cosh)(a))
        UNARY(TANH, MATH(tanh)(a))
        UNARY(ASINH, MATH(asinh)(a))
        UNARY(ACOSH, MATH(acosh)(a))
        UNARY(ATANH, MATH(atanh)(a))
        UNARY(ERF, MATH(erf)(a))
        UNARY(SIGMOID, MATH(exp)(NAMED(least)(a, 0)) / (1 + MATH(exp)(-MATH(fabs)(a))))
        TEST(IS_NAN, 1, isnan(a) != 0)
        TEST(IS_INF, 1, isinf(a) != 0)
        BINARY(DIV, a / b)
        BINARY(REM, MATH(fmod)(a, b))
        BINARY(POW, MATH(pow)(a, b))
    default:
        break;
    }
}

static void NAMED(sort_keys)(const void *x, int64_t count, uint64_t *keys) {
    for (int64_t i = 0; i < count; i++) {
        keys[i] = NAMED(key)(((const NUMBER *)x)[i]);
    }
}
#else
static inline bool NAMED(is_negative)(NUMBER x) {
    return (double)x < 0; // which no compiler warns of for an unsigned x
}

static inline bool NAMED(is_minus_one)(NUMBER x) {
    return NAMED(is_negative)(x) && x == (NUMBER)-1;
}

static inline NUMBER NAMED(saturate)(double x) {
    if (x >= (double)HIGHEST) {
        return HIGHEST;
    }
    if (isnan(x)) {
        return 0;
    }
    return x > (double)LOWEST ? (NUMBER)x : LOWEST;
}

static inline Wide NAMED(quotient)(NUMBER a, NUMBER b) {
    if (NAMED(is_minus_one)(b)) {
        return -(Wide)a;
    }
    return b == 0 ? 0 : (Wide)(a / b);
}

static inline Wide NAMED(power)(NUMBER base, NUMBER exponent) {
    bool vanishes = NAMED(is_negative)(exponent) && base != 1 && !NAMED(is_minus_one)(base);
    return vanishes ? 0 : wrapping_power((Wide)base, (Wide)exponent);
}

static inline NUMBER NAMED(shift_right)(NUMBER a, NUMBER b) {
    if ((Wide)b < sizeof a * CHAR_BIT) {
        return a >> b;
    }
    return NAMED(is_negative)(a) ? (NUMBER)-1 : 0;
}

static void NAMED(map_own)(const Mapping *mapping) {
    switch (mapping->function) {
        UNARY(ABS, NAMED(is_negative)(a) ? -(Wide)a : (Wide)a)
        UNARY(NOT, ~a)
        BINARY(DIV, NAMED(quotient)(a, b))
        BINARY(REM, b == 0 || NAMED(is_minus_one)(b) ? 0 : a % b)
        BINARY(POW, NAMED(power)(a, b))
        BINARY(AND, (a & b))
        BINARY(OR, a | b)
        BINARY(XOR, a ^ b)
        BINARY(SHIFT_LEFT, (Wide)b < sizeof a * CHAR_BIT ? (Wide)a << b : 0)
        BINARY(SHIFT_RIGHT, NAMED(shift_right)(a, b))
    default:
        break;
    }
}

static void NAMED(sort_keys)(const void *x, int64_t count, uint64_t *keys) {
    for (int64_t i = 0; i < count; i++) {
        keys[i] = (Wide)((const NUMBER *)x)[i] - (Wide)LOWEST;
    }
}
#endif

static void NAMED(map)(const Mapping *mapping) {
    switch (mapping->function) {
        UNARY(NEG, -(Wide)a)
        BINARY(ADD, (Wide)a + (Wide)b)
        BINARY(SUB, (Wide)a - (Wide)b)
        BINARY(MUL, (Wide)a * (Wide)b)
        BINARY(MIN, NAMED(least)(a, b))
        BINARY(MAX, NAMED(most)(a, b))
        TEST(EQUAL, 2, a == b)
        TEST(LESS, 2, a < b)
        TEST(LESS_EQUAL, 2, a <= b)
        CASE(MAP_WHERE, NUMBER, uint32_t, 3, a ? b : c)
    default:
        NAMED(map_own)(mapping);
    }
}

static void NAMED(cast)(const Mapping *mapping) {
    switch (mapping->from) {
        CASE(CLASS_F32, NUMBER, float, 1, FROM_REAL(a))
        CASE(CLASS_F64, NUMBER, double, 1, FROM_REAL(a))
        CASE(CLASS_I32, NUMBER, int32_t, 1, a)
        CASE(CLASS_U32, NUMBER, uint32_t, 1, a)
        CASE(CLASS_I64, NUMBER, int64_t, 1, a)
        CASE(CLASS_U64, NUMBER, uint64_t, 1, a)
    }
}

// One row's results in the panel that begins at `column`.
static void NAMED(slide)(const GemmBlock *gemm, int64_t row, int64_t column) {
    int64_t count = min_i64(gemm->extent.columns - column, gemm->panel_columns);
    int64_t panel = column / gemm->panel_columns * gemm->panel_stride;
    NUMBER *sums = (NUMBER *)gemm->out + row * gemm->out_stride + column;
    const NUMBER lowest = LOWEST;
    for (int64_t c = 0; c < count; c++) {
        sums[c] = gemm->kind == TAPS_MAX ? lowest : 0;
    }
    for (int64_t tap = 0; tap < gemm->tap_count; tap++) {
        const NUMBER *a = (const NUMBER *)gemm->a + gemm->rows[row] + column + gemm->taps[tap];
        const NUMBER *b = gemm->b ? (const NUMBER *)gemm->b + panel + tap * gemm->tap_stride : NULL;
        for (int64_t c = 0; c < count; c++) {
            Wide term = b ? (Wide)a[c] * (Wide)b[c] : (Wide)a[c];
            sums[c] = gemm->kind == TAPS_MAX ? NAMED(most)(sums[c], a[c])
                                             : (NUMBER)((Wide)sums[c] + term);
        }
    }
}

static void NAMED(sliding_gemm)(const GemmBlock *gemm) {
    for (int64_t column = 0; column < gemm->extent.columns; column += gemm->panel_columns) {
        for (int64_t row = 0; row < gemm->extent.rows; row++) {
            NAMED(slide)(gemm, row, column);
        }
    }
}

ALWAYS_INLINE NUMBER NAMED(combine)(NUMBER a, NUMBER b, Reduction reduction) {
    switch (reduction) {
    case REDUCE_SUM:
        return (NUMBER)((Wide)a + (Wide)b);
    case REDUCE_PRODUCT:
        return (NUMBER)((Wide)a * (Wide)b);
    case REDUCE_MIN:
        return NAMED(least)(a, b);
    case REDUCE_MAX:
        return NAMED(most)(a, b);
    default:
        return b;
    }
}

ALWAYS_INLINE void NAMED(scan_as)(NUMBER *x, int64_t count, Reduction reduction) {
    NUMBER total = x[0];
    for (int64_t i = 1; i < count; i++) {
        x[i] = total = NAMED(combine)(total, x[i], reduction);
    }
}

static void NAMED(scan)(void *x, int64_t count, Reduction reduction) {
    if (reduction == REDUCE_SUM) {
        NAMED(scan_as)(x, count, REDUCE_SUM);
    } else {
        NAMED(scan_as)(x, count, reduction);
    }
}

ALWAYS_INLINE void NAMED(scatter_as)(Scattering local, Reduction reduction) {
    for (int64_t row = 0; row < local.extent.rows; row++) {
        const int32_t *index = (const int32_t *)local.indices.data + row * local.indices.row_stride;
        const NUMBER *update = (const NUMBER *)local.updates.data + row * local.updates.row_stride;
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < local.extent.columns; i++) {
            int64_t at = index[i * local.indices.column_stride];
            if ((uint64_t)at < (uint64_t)local.length) {
                NUMBER *out = (NUMBER *)local.out.data + at * local.out.row_stride +
                              i * local.out.column_stride;
                *out = NAMED(combine)(*out, update[i * local.updates.column_stride], reduction);
            }
        }
    }
}

static void NAMED(scatter)(const Scattering *scattering) {
    if (scattering->reduction == REDUCE_LAST) {
        NAMED(scatter_as)(*scattering, REDUCE_LAST);
    } else if (scattering->reduction == REDUCE_SUM) {
        NAMED(scatter_as)(*scattering, REDUCE_SUM);
    } else {
        NAMED(scatter_as)(*scattering, scattering->reduction);
    }
}

static const PlainLoops NAMED(loops) = {NAMED(map),  NAMED(cast),      NAMED(sliding_gemm),
                                        NAMED(scan), NAMED(sort_keys), NAMED(scatter)};

#undef Wide
#undef IS_NAN
#undef FROM_REAL
#undef NUMBER
#undef NAMED
#undef MATH
#undef LOWEST
#undef HIGHEST
