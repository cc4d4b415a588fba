// The innermost loops, on which the rest of the provider is built: a table of SIMD ones for each
// instruction set, and a table of plain ones for each class.
#ifndef TENON_PROVIDERS_CPU_LOOPS_H
#define TENON_PROVIDERS_CPU_LOOPS_H

#include "ir/primitives.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

// A 2-D block in memory. Strides count elements, and are 0 where the block is uniform.
typedef struct Plane {
    void *data;
    int64_t row_stride;
    int64_t column_stride;
} Plane;

typedef struct Extent {
    int64_t rows;
    int64_t columns;
} Extent;

// out = function(in...). The column stride of `out` is 1, and that of an input 0 or 1.
typedef struct Mapping {
    Plane out;
    Plane in[3];
    Extent extent;
    MapFunction function;
    Class from; // casts only
} Mapping;

typedef void (*MapLoop)(const Mapping *mapping);

// The commonest epilogues, which a product does in registers, in this order. Pointers may be NULL.
typedef struct Finish {
    const float *bias;     // added to each column
    const float *residual; // added to each element
    int64_t residual_stride;
    const float *slope; // of each column, for its negative values
    bool clamps;
    float low;
    float high;
} Finish;

// With p = a + rows[r] + taps[t], what a product combines into element (r, c), over every t.
typedef enum ProductKind {
    PRODUCT_DENSE,     // the sum of p[k] * b[t, k, c] for k below depth
    PRODUCT_DEPTHWISE, // the sum of p[c] * b[t, 0, c]
    PRODUCT_SUM,       // the sum of p[c]
    PRODUCT_MAX        // the largest p[c]
} ProductKind;

// One block of a matmul, a convolution or a pool. `b` is cut into panels of `panel_columns`, which
// are [tap, k, column] inside. Kinds that read p[c] may read on to the end of a vector.
typedef struct Product {
    ProductKind kind;
    Extent extent;
    const void *a;
    const int64_t *rows;
    const int64_t *taps;
    int64_t tap_count;
    // If not NULL, a bit for each tap of each row, without which p is padding. Only for the float32
    // kinds that read p[c].
    const uint64_t *insides;
    int64_t depth;
    const void *b;
    int64_t panel_columns;
    int64_t panel_stride;
    int64_t tap_stride;
    const void *next;    // what to fetch into the cache during the last panel, or NULL
    int64_t next_count;  // of its elements, for each tap. If 0, it is like a panel of `b`.
    bool is_out_cold;    // `out` and the residual are unlikely to be in the cache
    const void *partial; // sums to start from, or NULL. Its rows are padded to whole vectors.
    int64_t partial_stride;
    void *out;
    int64_t out_stride;
    Finish finish; // float32 only
} Product;

typedef void (*ProductLoop)(const Product *product);

enum { QUAD_BYTES = 4 };

// out[r, c] = start[c] + the sum of (a[r, k] - centre) * b[k, c]. `b` is cut into panels, which are
// [k / 4, column, 4] inside. `start` and `out` have whole panels, and `a` and `out` whole row
// steps.
typedef struct ByteProduct {
    Extent extent;
    int64_t depth;
    const uint8_t *a;
    int64_t a_stride;
    uint8_t *spare; // room for twice the rows of `a`
    const int8_t *b;
    const int8_t *next_b;   // the panel that the following product will read first, or NULL
    int32_t largest_weight; // in magnitude
    const int32_t *start;
    int32_t *out;
    int64_t out_stride;
} ByteProduct;

typedef struct ByteLoops {
    void (*product)(const ByteProduct *product);
    int centre;
    int depth_step;
    int row_step;
} ByteLoops;

// Float weights as (code - zero point) * scale, where a block of k shares the last two.
typedef struct CodePanels {
    const uint32_t *words;   // [panel, k / codes in a word, column], low bits first
    const float *parameters; // [panel, block, the scale and perhaps the zero point, column]
    int bits;                // 4 or 8
    bool has_zero_points;    // else they are the middle of the range
    int64_t depth;
    int64_t block; // a multiple of 8
} CodePanels;

// The product of one row with some panels of CodePanels.
typedef struct CodedRow {
    float *a;          // is overwritten, to the end of a vector
    float *block_sums; // room for one number for each block
    int64_t panel;
    int64_t panel_count;
    float *out;
} CodedRow;

// The sides of Winograd's tiles. The large one samples at plus and minus two roots, which round
// less than 1 and 2 would.
enum { SMALL_TILE = 2, LARGE_TILE = 4 };
#define NEAR_ROOT 0.625F
#define FAR_ROOT 1.5F

typedef struct Span {
    int64_t from;
    int64_t to;
} Span;

// Between tiles that lie side by side in an image, channels last, and their points, which are
// numbered down each column in turn. All but the results have whole vectors of channels.
typedef struct Transform {
    int side;
    Extent extent; // of the results
    int64_t channels;
    float *pixels;
    int64_t pixel_stride;
    // On the way to points, pixels outside these spans are padding, and `pixels` is the first
    // inside.
    Span lines;
    Span columns;
    int64_t line_stride;
    int64_t line_pixels; // on the way back, when a pixel is a row of `finish`
    Finish finish;
    float *points;
    int64_t tile_stride;
    int64_t point_stride;
} Transform;

// Several float32 steps in one loop. X(NAME, arity, result)
#define IDIOMS(X)                                                                                  \
    X(GELU, 1, vector_gelu(a))                                                                     \
    X(SWISH, 1, vector_swish(a))                                                                   \
    X(HARD_SWISH, 3, (a * at_most(at_least(plus((a * b), c), splat(0)), splat(1))))                \
    X(LEAK, 2, leak(a, b))                                                                         \
    X(MULTIPLY_ADD, 3, plus((a * b), c))                                                           \
    X(QUANTISE, 3, vector_round(a / b) + c)                                                        \
    X(CLAMP, 3, at_most(at_least(a, b), c))                                                        \
    X(SATURATE, 3, at_most(at_least(vector_round(a), b), c))

typedef enum Idiom {
#define X(NAME, arity, result) IDIOM_##NAME,
    IDIOMS(X)
#undef X
        IDIOM_NONE
} Idiom;

// What softmax carries along a row that comes in pieces.
typedef struct Running {
    float largest;
    float sum; // of exp(x - largest)
} Running;

#ifdef __wasm__
enum { STRIP_ROWS = 5 }; // on x86-64 an engine has 15 vector registers to give, and 6 rows need 16
#else
enum { STRIP_ROWS = 6 };
#endif

enum { CONVERTED_TYPES = TENON_BFLOAT16 + 1 };

// Entries of the arrays are NULL where the plain loop is to be used.
typedef struct Isa {
    const char *name;
    int lanes;
    int panel_columns;
    MapLoop maps[CLASS_COUNT][MAP_FUNCTION_COUNT];
    MapLoop casts[CLASS_COUNT][CLASS_COUNT]; // [from][to]
    MapLoop idioms[IDIOM_NONE];
    MapLoop copy_words;
    MapLoop transpose_words; // in[0] has row stride 1, and neither side is shorter than a vector
    MapLoop loads[CONVERTED_TYPES]; // from an 8- or 16-bit type to its class
    MapLoop stores[CONVERTED_TYPES];
    MapLoop row_folds[MAP_FUNCTION_COUNT];   // float32: each row of in[0] to one element of `out`
    ProductLoop product;                     // float32
    ProductLoop dense_products[CLASS_COUNT]; // of the other classes
    ProductLoop sliding_ints;
    MapLoop word_multiply_add;
    MapLoop scale_ints; // int32 times float32
    const ByteLoops *bytes;

    // Writes `count` rows of a panel as float32, from row `from` on. Both are multiples of 8.
    void (*decode_panel)(const CodePanels *codes, int64_t panel, int64_t from, int64_t count,
                         float *out);
    void (*coded_row)(const CodePanels *codes, const CodedRow *row);

    void (*to_points)(const Transform *transform);
    bool (*to_pixels)(const Transform *transform); // whether all were finite before `finish`

    // Normalises each row of `in` into `out`. Both have column stride 1.
    void (*normalise)(Plane out, Plane in, Extent extent, const Rows *how);

    // Replaces x by exp(x - largest), and returns the factor that rescales earlier pieces.
    float (*exponentiate)(float *x, int64_t count, Running *running);
} Isa;

// An Isa's name and its products of bytes are filled in when it is chosen.
extern const Isa isa_baseline;
extern const ByteLoops bytes_baseline;
#if defined(__x86_64__)
extern const Isa isa_avx2, isa_avx512;
extern const ByteLoops bytes_avx2, bytes_avx2_vnni, bytes_avx512, bytes_avx512_vnni, bytes_amx;
#elif defined(__aarch64__)
extern const ByteLoops bytes_dotprod;
#endif

typedef struct PlainLoops {
    MapLoop map;  // from this class
    MapLoop cast; // to this class
    ProductLoop product;

    // Runs the reduction along x in place.
    void (*scan)(void *x, int64_t count, Reduction reduction);

    // Numbers that sort as the elements do, with NaN as UINT64_MAX.
    void (*sort_keys)(const void *x, int64_t count, uint64_t *keys);
} PlainLoops;

const PlainLoops *plain_loops(Class class);

#endif
