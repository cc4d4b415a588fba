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

// The axis of a STEP_OFFSET whose offsets fit int32.
typedef struct IndexedAxis {
    int32_t extent;
    int32_t stride;
    bool counts_back;
} IndexedAxis;

// out[indices[r, c], c] is combined with updates[r, c], unless that index is outside `length`.
typedef struct Scattering {
    Plane out;
    Plane indices; // int32
    Plane updates;
    Extent extent;
    int64_t length;
    Reduction reduction;
} Scattering;

// out[r, indices[c]] += updates[r, c] in float32, likewise. All rows are dense.
typedef struct SumScattering {
    Plane out;
    const int32_t *indices;
    Plane updates;
    Extent extent;
    int64_t length;
} SumScattering;

enum { WIDEST_SPACING = 4, BYTE_SQUARE = 16 };

// The commonest epilogues, which a GEMM does in registers, in this order. Pointers may be NULL.
typedef struct Finish {
    const float *bias;     // added to each column
    const float *residual; // added to each element
    int64_t residual_stride;
    const float *slope; // of each column, for its negative values
    bool clamps;
    float low;
    float high;
} Finish;

// What a GemmBlock computes for element (r, c), over every tap t, where p = a + rows[r] + taps[t].
typedef enum TapKind {
    TAPS_DENSE,     // the sum of p[k] * b[t, k, c] for k below k_count
    TAPS_DEPTHWISE, // the sum of p[c] * b[t, 0, c]
    TAPS_SUM,       // the sum of p[c]
    TAPS_MAX        // the largest p[c]
} TapKind;

enum { MASKED_K = 320 };

// One block of a matmul, a convolution or a pool. `b` is cut into panels of `panel_columns`, which
// are [tap, k, column] inside. Kinds that read p[c] may read on to the end of a vector.
typedef struct GemmBlock {
    TapKind kind;
    Extent extent;
    const void *a;
    const int64_t *rows;
    const int64_t *taps;
    int64_t tap_count;
    // If not NULL, a bit for each tap of each row, which is clear where p is padding. Only for
    // float32, and a k_count of at most MASKED_K.
    const uint64_t *insides;
    int64_t k_count;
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
} GemmBlock;

typedef void (*GemmLoop)(const GemmBlock *gemm);

// out[r, c] = the sum of x[terms[t] + c] * weights[t, r]. It may read and write up to
// PLANAR_VECTORS vectors past the last column.
enum { PLANAR_VECTORS = 8 };
typedef struct PlanarBlock {
    Extent extent;
    const float *x;
    const int64_t *terms;
    int64_t term_count;
    const float *weights;
    float *out;
    int64_t out_stride;
} PlanarBlock;

enum { WORD_BYTES = 4 };

// out[r, c] = start[c] + the sum of (a[r, k] - centre) * b[k, c]. `b` is cut into panels, which are
// [k / 4, column, 4] inside. `start` and `out` have whole panels, and `a` and `out` whole row
// steps.
typedef struct Int8Block {
    Extent extent;
    int64_t k_count;
    int64_t k_padding; // the last so many rows of `b` are zeros
    const uint8_t *a;
    int64_t a_stride;
    uint8_t *spare; // room for twice the rows of `a`
    const int8_t *b;
    const int8_t *next_b;   // the panel that the next block will read first, or NULL
    int32_t largest_weight; // in magnitude
    const int32_t *start;
    int32_t *out;
    int64_t out_stride;
} Int8Block;

// A function of a byte, with an entry for each pattern of its bits.
typedef struct ByteTable {
    const uint8_t *entries; // or NULL
    bool is_signed;         // the entries are int8
} ByteTable;

// out = table[clamp(round((sums * scales + biases) / divisor) + zero_point)], where NaN gives 0
// before the table. All rows are padded to whole vectors, but for those of `out` if they are a
// vector or longer.
typedef struct Requantising {
    Extent extent;
    Plane sums; // int32
    Plane out;
    bool as_bytes;       // rather than as int32
    const float *scales; // for each column, as are the biases
    const float *biases;
    float divisor;
    float zero_point;
    float low;
    float high;
    ByteTable table;
} Requantising;

enum { DEPTHWISE_ROWS = 4 };

// Block-quantised weights in panels: (integer - zero point) * scale, where a block of K shares the
// last two.
typedef struct QuantisedPanels {
    const uint32_t *words;   // [panel, K / integers in a word, column], low bits first
    const float *parameters; // [panel, block, the scale and perhaps the zero point, column]
    BlockFormat format;      // without zero points, they are the middle of the range
    int64_t k_count;
} QuantisedPanels;

// A GEMV: one row times some of the QuantisedPanels.
typedef struct QuantisedGemv {
    float *a;          // is overwritten, to the end of a vector
    float *block_sums; // room for one number for each block
    int64_t panel;
    int64_t panel_count;
    float *out;
} QuantisedGemv;

// Rows that are rounded to int8 for 4-bit weights, with a scale for each block of those.
typedef struct RoundedRows {
    int8_t *bytes;  // of each 8, the even ones come first, as a word's low nibbles hold them
    int64_t stride; // K, and room for a vector
    float *factors; // [row, block, 2]: the scale, and minus the sum of the scaled bytes
} RoundedRows;

typedef struct RoundedGemm {
    RoundedRows a;
    Extent extent;
    int64_t panel; // the first
    Plane out;     // with whole panels
} RoundedGemm;

typedef struct Int8Loops {
    void (*gemm)(const Int8Block *gemm);
    // Both are NULL where float32 is as fast. `round_row` writes the first row of `rows`.
    void (*round_row)(const QuantisedPanels *weights, const float *x, const RoundedRows *rows);
    void (*rounded_gemm)(const QuantisedPanels *weights, const RoundedGemm *gemm);
    int centre;
    int k_step;
    int row_step;
} Int8Loops;

// The sides of Winograd's tiles. The large one samples at plus and minus two roots, which round
// less than 1 and 2 would.
enum { SMALL_TILE = 2, LARGE_TILE = 4 };
#define NEAR_ROOT 0.625F
#define FAR_ROOT 1.5F

typedef struct Span {
    int64_t from;
    int64_t to;
} Span;

// Winograd's transform between a row of tiles in a channels-last image and their points. Points are
// numbered down each column in turn. Only the results may have a partial vector of channels.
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

// What Winograd's method in one dimension makes of pixels x, where the next is a given step on.
typedef enum PairedArray {
    PAIRED_PIXELS,    // x[0]
    PAIRED_SUMS,      // x[1] + x[0]
    PAIRED_GAPS,      // x[1] - x[0]
    PAIRED_WIDE_GAPS, // x[2] - x[0]
    PAIRED_ARRAYS
} PairedArray;

// A line of the results of a depthwise convolution, from a channels-last image.
enum { DEPTHWISE_RUN = 8, WIDEST_DEPTHWISE = 7 };
typedef struct DepthwiseLine {
    Extent extent; // positions by channels
    int64_t lines; // of the window that are not padding
    Span pixels;   // of each that are not padding, counted from the first position's first tap
    const void *x; // the first of those
    int64_t pixel_stride;
    int64_t line_stride;
    const float *weights; // in panels, from the first of the lines on
    int64_t panel_stride;
    float *out;
    int64_t out_stride;
    Finish finish;
    // Where the pixels are bytes, the weights are int32 [tap, channel] with rows of `panel_stride`,
    // `out` gets int32 sums, and there is no `finish`. There is at least a vector of channels.
    int32_t zero_point;
    const int32_t *start; // of each channel's sum
} DepthwiseLine;

typedef void (*DepthwiseLoops[WIDEST_DEPTHWISE + 1][3])(
    const DepthwiseLine *line); // by width and stride

// These three have a number for each column of a block, and are padded to whole vectors.
typedef struct Moments {
    float *means;
    float *squares; // the sum of those of the distances from the mean
    int64_t rows;   // so far
} Moments;

typedef struct Rescaling { // (x - centre) * scale + shift
    float *centres;
    float *scales;
    float *shifts;
} Rescaling;

typedef struct Extremes { // the first NaN wins, or else the first of the largest
    float *values;        // negated if the least is wanted
    int32_t *positions;
    int64_t rows; // so far
    bool wants_least;
} Extremes;

typedef struct Corners {
    float low[2];
    float high[2];
    float area;
} Corners;

// Boxes side by side. Places that are still zero overlap nothing.
enum { CHUNK_BOXES = 16 };
typedef struct BoxChunk {
    float low[2][CHUNK_BOXES];
    float high[2][CHUNK_BOXES];
    float area[CHUNK_BOXES];
} BoxChunk;

// Several float32 steps in one loop. X(NAME, arity, result)
#define IDIOMS(X)                                                                                  \
    X(GELU, 1, vector_gelu(a))                                                                     \
    X(SWISH, 1, vector_swish(a))                                                                   \
    X(HARD_SWISH, 3, (a * at_most(at_least(plus((a * b), c), splat(0)), splat(1))))                \
    X(LEAK, 2, leak(a, b))                                                                         \
    X(MULTIPLY_ADD, 3, plus((a * b), c))                                                           \
    X(RECTIFIED_LINE, 3, at_least(plus((a * b), c), splat(0)))                                     \
    X(QUANTISE, 3, vector_round(a / b) + c)                                                        \
    X(DEQUANTISE, 3, ((__builtin_convertvector((Ints)a, Vector) - b) * c))                         \
    X(TO_UINT8, 3, quantise_within(a, b, c, 0, UINT8_MAX))                                         \
    X(TO_INT8, 3, quantise_within(a, b, c, INT8_MIN, INT8_MAX))                                    \
    X(CLAMP, 3, at_most(at_least(a, b), c))                                                        \
    X(SATURATE, 3, at_most(at_least(vector_round(a), b), c))

typedef enum Idiom {
#define X(NAME, arity, result) IDIOM_##NAME,
    IDIOMS(X)
#undef X
        IDIOM_NONE
} Idiom;

// The state of an online softmax, whose row comes in pieces.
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
    MapLoop copy_spaced_words; // in[0] has a column stride from 2 to WIDEST_SPACING
    MapLoop interleave_words; // in[0] has row stride 1, and `out` 2 to WIDEST_SPACING dense columns
    // in[0], with any strides, moved on by int32 offsets: in[1], and in[2] for each row.
    MapLoop take_words;
    MapLoop take_word_rows;  // the same, where in[0] has column stride 1 and in[1] has 0
    MapLoop narrow_indices;  // from int64 to int32, saturated
    MapLoop transpose_words; // in[0] has row stride 1, and neither side is shorter than a vector
    MapLoop transpose_narrow[2];    // likewise for 1 and 2 bytes, and sides of BYTE_SQUARE or more
    MapLoop loads[CONVERTED_TYPES]; // from an 8- or 16-bit type to its class
    MapLoop stores[CONVERTED_TYPES];
    MapLoop row_folds[MAP_FUNCTION_COUNT];    // float32: each row of in[0] to one element of `out`
    MapLoop column_folds[MAP_FUNCTION_COUNT]; // and each column
    // float32: out[r, 0] is the sum of in[0][r, c] * in[1][0, c], where out may have any row
    // stride.
    MapLoop row_dots;
    GemmLoop gemm;                     // float32
    GemmLoop dense_gemms[CLASS_COUNT]; // of the other classes
    GemmLoop sliding_ints;
    MapLoop word_multiply_add;
    MapLoop scale_ints; // int32 times float32
    const Int8Loops *int8;

    // As Int8Block, but out[r, c] = start[c] + the sum of a[r, k, c] * b[k, c]. `b` is int32, with
    // the rows of `out`. `a` may be read to the end of a vector, and of DEPTHWISE_ROWS rows.
    void (*depthwise_int8)(const Int8Block *block);
    void (*requantise)(const Requantising *how);
    // IDIOM_TO_INT8 or IDIOM_TO_UINT8 with one scale and zero point, into bytes or int32. It may be
    // NULL, and returns false where the idiom's own loop is needed.
    bool (*quantise)(const Mapping *mapping, bool is_signed, bool as_bytes);
    void (*look_up)(const Mapping *mapping, ByteTable table); // from int32 to int32
    // In place. NULL unless it is faster than the lookups of `requantise`.
    void (*look_up_bytes)(Plane bytes, Extent extent, const uint8_t *entries);

    // Writes the int32 numbers that start at `first`, with a step for each row and each column.
    void (*count_up)(Plane out, Extent extent, int64_t first, Extent steps);
    bool (*are_all_true)(Plane bools, Extent extent);

    // out = clamp(in[0]) * stride + in[1], in int32. Returns whether all indices were in range.
    bool (*find_offsets)(const Mapping *mapping, IndexedAxis axis);

    void (*scatter_sums)(const SumScattering *scattering);

    // Writes `count` rows of a panel as float32, from row `from` on. Both are multiples of 8.
    void (*decode_panel)(const QuantisedPanels *quantised, int64_t panel, int64_t from,
                         int64_t count, float *out);
    void (*quantised_gemv)(const QuantisedPanels *quantised, const QuantisedGemv *row);

    // Whether its intersection over union with one of `count` boxes is above the threshold.
    bool (*overlaps_any)(Corners box, const BoxChunk *kept, int64_t count, float threshold);

    // out[c] is the sum of rows[r][c] * weights[r].
    void (*sum_rows)(float *out, const float *const *rows, const float *weights, Extent extent);

    void (*convolve_planes)(const PlanarBlock *block);
    void (*to_points)(const Transform *transform);
    bool (*to_pixels)(const Transform *transform); // whether all were finite before `finish`
    // From 9 arrays of `count` weights, `stride` apart, to those of a small tile's 16 points.
    void (*taps_to_points)(float *points, int64_t point_stride, const float *taps, int64_t stride,
                           int64_t count);
    // Fills in the PairedArrays, which lie `stride` apart, from `count` elements of the first.
    void (*pair_pixels)(float *arrays, int64_t stride, int64_t count, int64_t step);
    // From four planes of sums, `stride` apart, to the results of pairs whose rows are `distance`
    // apart. Rows are padded to whole vectors. Returns whether all results are finite.
    bool (*join_pairs)(Plane out, Plane sums, int64_t stride, Extent extent, int64_t distance);
    DepthwiseLoops depthwise;
    DepthwiseLoops byte_depthwise;

    // The planes of these have column stride 1.
    void (*add_moments)(Moments moments, Plane x, Extent extent);
    void (*rescale_columns)(Plane out, Plane in, Extent extent, Rescaling how);
    void (*track_extremes)(Extremes extremes, Plane x, Extent extent);

    // These take each row of `in` to `out`. Both have column stride 1.
    void (*normalise)(Plane out, Plane in, Extent extent, const Rows *how);
    void (*softmax)(Plane out, Plane in, Extent extent);
    void (*log_softmax)(Plane out, Plane in, Extent extent);

    // Replaces x by exp(x - largest), and returns the factor that rescales earlier pieces.
    float (*exponentiate)(float *x, int64_t count, Running *running);
} Isa;

// An Isa's name and its int8 loops are filled in when it is chosen.
extern const Isa isa_baseline;
extern const Int8Loops int8_baseline;
#if defined(__x86_64__)
extern const Isa isa_avx2, isa_avx512;
extern const Int8Loops int8_avx2, int8_avx2_vnni, int8_avx512, int8_avx512_vnni, int8_amx;
void look_up_vbmi(Plane bytes, Extent extent, const uint8_t *entries);
#elif defined(__aarch64__)
extern const Int8Loops int8_dotprod;
#endif

typedef struct PlainLoops {
    MapLoop map;           // from this class
    MapLoop cast;          // to this class
    GemmLoop sliding_gemm; // any kind but TAPS_DENSE

    // Runs the reduction along x in place.
    void (*scan)(void *x, int64_t count, Reduction reduction);

    // Numbers that sort as the elements do, with NaN as UINT64_MAX.
    void (*sort_keys)(const void *x, int64_t count, uint64_t *keys);

    void (*scatter)(const Scattering *scattering);
} PlainLoops;

const PlainLoops *plain_loops(Class class);

#endif
