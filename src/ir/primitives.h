// The primitives into which every operator is lowered, and the element-wise functions among them.
#ifndef TENON_IR_PRIMITIVES_H
#define TENON_IR_PRIMITIVES_H

#include "base/types.h"
#include "ir/fault.h"
#include "ir/view.h"

// A page pays for each byte, so the browser's build leaves out the fast paths of rare cases.
#ifdef __wasm__
enum { HAS_RARE_PATHS = false };
#else
enum { HAS_RARE_PATHS = true };
#endif

// Every result is wrapped to its integer type. Floats narrower than 32 bits are rounded only by a
// cast and by a store, so fused intermediates keep float32's precision.
//
// The order matters: build_map.c tests for ranges, such as FLOOR to IS_INF, which take only floats.
//
// X(NAME, name, inputs, is costly)
#define MAP_FUNCTIONS(X)                                                                           \
    X(CAST, cast, 1, false) /* to an integer: floats truncate and saturate at the class's range,   \
                               NaN gives 0, and the result wraps; to bool: not zero */             \
    X(BITCAST, bitcast, 1, false) /* between types of one width */                                 \
    X(NEG, neg, 1, false)                                                                          \
    X(ABS, abs, 1, false)                                                                          \
    X(NOT, not, 1, false)     /* logical on bool, else bitwise; so are AND, OR and XOR */          \
    X(FLOOR, floor, 1, false) /* from here to IS_INF: floats only */                               \
    X(CEIL, ceil, 1, false)                                                                        \
    X(ROUND, round, 1, false) /* halves to even */                                                 \
    X(SQRT, sqrt, 1, true)                                                                         \
    X(EXP, exp, 1, true)                                                                           \
    X(LOG, log, 1, true)                                                                           \
    X(LOG1P, log1p, 1, true)                                                                       \
    X(SIN, sin, 1, true)                                                                           \
    X(COS, cos, 1, true)                                                                           \
    X(TAN, tan, 1, true)                                                                           \
    X(ASIN, asin, 1, true)                                                                         \
    X(ACOS, acos, 1, true)                                                                         \
    X(ATAN, atan, 1, true)                                                                         \
    X(SINH, sinh, 1, true)                                                                         \
    X(COSH, cosh, 1, true)                                                                         \
    X(TANH, tanh, 1, true)                                                                         \
    X(ASINH, asinh, 1, true)                                                                       \
    X(ACOSH, acosh, 1, true)                                                                       \
    X(ATANH, atanh, 1, true)                                                                       \
    X(ERF, erf, 1, true)                                                                           \
    X(SIGMOID, sigmoid, 1, true)                                                                   \
    X(IS_NAN, is_nan, 1, false)                                                                    \
    X(IS_INF, is_inf, 1, false)                                                                    \
    X(ADD, add, 2, false)                                                                          \
    X(SUB, sub, 2, false)                                                                          \
    X(MUL, mul, 2, false)                                                                          \
    X(DIV, div, 2, false) /* integers truncate; x / 0 is 0; lowest / -1 wraps */                   \
    X(REM, rem, 2, false) /* has the dividend's sign; for integers, x % 0 is 0 */                  \
    X(POW, pow, 2, true)  /* as C's; integers wrap, and negative powers truncate */                \
    X(MIN, min, 2, false) /* NaN if either is; so is MAX */                                        \
    X(MAX, max, 2, false)                                                                          \
    X(EQUAL, equal, 2, false)                                                                      \
    X(LESS, less, 2, false)                                                                        \
    X(LESS_EQUAL, less_equal, 2, false)                                                            \
    X(AND, and, 2, false)                                                                          \
    X(OR, or, 2, false)                                                                            \
    X(XOR, xor, 2, false)                                                                          \
    X(SHIFT_LEFT, shift_left, 2, false)   /* by the class's width or more: all bits leave */       \
    X(SHIFT_RIGHT, shift_right, 2, false) /* arithmetic for signed types */                        \
    X(WHERE, where, 3, false)

typedef enum MapFunction {
#define X(NAME, name, inputs, is_costly) MAP_##NAME,
    MAP_FUNCTIONS(X)
#undef X
        MAP_FUNCTION_COUNT
} MapFunction;

typedef struct MapInfo {
    const char *name;
    int inputs;
    bool is_costly; // worth a trip through memory to avoid computing it twice
} MapInfo;

const MapInfo *map_info(MapFunction function);

// Each has one result. None sees an empty tensor: the builders handle those themselves.
typedef enum Primitive {
    PRIM_INPUT,    // a tensor that the run supplies
    PRIM_SEQUENCE, // of its inputs. This and the next are no tensors, and reach no pass.
    PRIM_NOTHING,  // an absent optional
    PRIM_CONSTANT, // bytes on the host
    PRIM_IOTA,     // int32 [n]: 0, 1, 2, ...
    PRIM_VIEW,     // `view` of the input, whose elements are numbered row-major
    PRIM_COPY,     // the input, stored row-major in memory of its own
    PRIM_MAP,      // `function` of inputs that all have the result's shape
    PRIM_TAKE,     // (x, indices...): see Take
    PRIM_CHECK,    // (x, is_ok) of one shape: x, but the run ends with `fault` unless all is ok
    PRIM_CONCAT,   // along `axis`, where the result may have spare room after its inputs
    PRIM_APPEND,   // (past, x, slack): a concat in which x follows the real part of a padded past
    // The rest are anchors: each has a kernel of its own, into which its neighbours are fused.
    PRIM_REDUCE,    // `rows.reduction` over `rows.axes`, which keep size 1
    PRIM_SOFTMAX,   // over `rows.axes`; its logarithm if `rows.is_log`
    PRIM_NORMALISE, // (x - mean) / sqrt(variance + epsilon) over `rows.axes`; see Rows
    PRIM_SCAN,      // inclusive running `rows.reduction` along the one axis in `rows.axes`
    PRIM_TOP_K,     // int32 positions along the one axis in `rows.axes`; see Rows
    PRIM_SCATTER,   // (data, indices, updates): see Scatter
    PRIM_MATMUL,    // [batch..., m, k] x [batch..., k, n], the batch shapes equal; see mixed_matmul
    PRIM_GROUPED_MATMUL, // (x [rows, k], matrices [groups, k, n], int32 choices [rows]): see below
    PRIM_CONV,           // x [n, c, spatial...], weights [out, c / groups, window...]
    PRIM_POOL,           // x [n, c, spatial...]: `window.reduction` over the part inside x
    PRIM_ATTENTION,      // (q, k, v, slack if it has one, bias): see Attention
    PRIM_RECURRENCE,     // (gates, weights, extras): see Recurrence
    PRIM_TREES,          // (keys, branches, roots, leaves): see Trees
    PRIM_COUPLE,         // float32 [rows, pairs] to [rows, classes]: see COUPLING_SWEEPS
    PRIM_SUPPRESS,       // (boxes, scores, thresholds, most): see Suppress
    PRIMITIVE_COUNT
} Primitive;

// GROUPED_MATMUL and SUPPRESS are optional. Lowering uses one only if the first device lists it,
// and otherwise spells it out with the others.
typedef uint32_t PrimitiveSet;
#define PRIMITIVE_BIT(primitive) ((PrimitiveSet)1 << (unsigned)(primitive))

const char *primitive_name(Primitive primitive);

// MIN and MAX give NaN if any element is. ARG_* give the int32 position, counted row-major over the
// reduced axes, of the first best element, NaN being the best. Narrow floats add up in float32.
typedef enum Reduction {
    REDUCE_SUM,
    REDUCE_PRODUCT,
    REDUCE_MIN,
    REDUCE_MAX,
    REDUCE_ARG_MIN,
    REDUCE_ARG_MAX,
    REDUCE_LAST // scatter only: replace
} Reduction;

const char *reduction_name(Reduction reduction);

typedef uint32_t Axes; // bit i stands for axis i

static inline Axes axis_bit(int axis) {
    return (Axes)1 << (unsigned)axis;
}

typedef struct Rows {
    Axes axes;
    Reduction reduction; // top-k: MAX or MIN first, ties by position, NaN above every number
    float epsilon;
    bool is_log;
    bool is_centred; // false: the mean is taken as 0, which gives the RMS norm
} Rows;

// Result element c is x[p]. Along an axis a with from[a] >= 0, p[a] = c[from[a]]. Along the others,
// in order, p[a] is the next index input at c. Indices are int32 or int64, of the result's shape.
// They are clamped into range.
enum { TAKE_INDEXED = -1 };
typedef struct Take {
    int8_t from[MAX_RANK];
    bool is_checked;  // an index out of range also ends the run with FAULT_INDEX
    bool counts_back; // a negative index first counts from the end
} Take;

// data [outer, n, inner]; indices (int32) and updates [outer, m, inner]. The result is data with
// updates[o, j, i] combined into [o, indices[o, j, i], i]. Indices out of range are skipped. Where
// REDUCE_LAST meets one index twice, either update may win.
typedef struct Scatter {
    Reduction reduction;
} Scatter;

// The form in which the kernel of a matmul or a convolution gets its operands. Its provider chooses
// it, and decides the layout of all but the first input.
typedef enum GemmKind {
    GEMM_PLAIN,           // the primitive's own two inputs
    GEMM_PACKED,          // the second is rearranged, and stored row-major
    GEMM_WINOGRAD,        // likewise, after Winograd's transform
    GEMM_DECODING,        // the second is the kernel's prologue, which decodes quantised weights
    GEMM_BLOCK_QUANTISED, // the second's integers and parameters; see BlockWeights
    GEMM_INT8             // the integers of both, and their parameters; see Int8Gemm
} GemmKind;

typedef struct BlockFormat {
    int bits;      // 4 or 8; narrower integers are widened
    int64_t block; // the weights that share a scale: a multiple of 8 that divides K
    bool has_zero_points;
} BlockFormat;

// A grouped matmul has these too.
typedef struct Matmul {
    bool may_round; // the first input to 8 bits, with a scale for each block of the weights
    // Scheduling adds the rest, for a device with Limits.gemv_rows.
    bool is_gemv;   // a few rows times one packed matrix, with K a multiple of 4
    bool is_normed; // each row is first RMS-normed, and multiplied by its last input
    float epsilon;
} Matmul;

// A grouped matmul multiplies each row by the matrix that it chooses. A choice is clamped into
// range. Neighbouring rows with one choice share a GEMM, so it pays to sort them.
enum { GROUPED_CHOICES = 2 };

enum { MAX_SPATIAL = 3 };

// Result position o reads x at o * stride - pad + i * dilation, for i below size. The result's
// shape says how many positions there are, so the padding at the end is implied.
typedef struct Window {
    int rank;
    int groups;          // convolution
    Reduction reduction; // pooling: SUM or MAX
    int size[MAX_SPATIAL];
    int stride[MAX_SPATIAL];
    int dilation[MAX_SPATIAL];
    int pad[MAX_SPATIAL];
} Window;

// softmax(scale * q k^T + bias) v, for q [batch..., m, d], k [batch..., n, d], v [batch..., n, e]
// and bias [batch..., m, n], with equal batch shapes. d and e are multiples of 4, at most MAX_HEAD.
// k, v and the result have one type. q has that type too, or is float32.
enum { MAX_HEAD = 256 };
#define HIDING_BIAS (-1e30F)
typedef struct Attention {
    float scale;
    bool nan_is_zero; // a row whose softmax is NaN, as when all of it is masked, gives zeros
    bool bias_hides;  // a bias of HIDING_BIAS or less replaces the score, even a NaN
    bool has_slack;   // n is padded, and the keys in the padding are never read; see extent.h
} Attention;

// A recurrent layer in float32, as ONNX's RNN, GRU and LSTM define it, with h hidden units.
//   gates    [directions, batch, steps, g * h]: what the inputs and the biases add to each gate
//   weights  [directions, h, g * h], row-major
//   extras   [directions, batch, EXTRA_COUNT, h]
//   result   [directions, batch, steps + 2, h]: each step's output, then the last output and cell.
// Past an example's length, its outputs are 0.
typedef enum Cell { CELL_PLAIN = 1, CELL_GRU = 3, CELL_LSTM = 4 } Cell; // the value is g
enum { EXTRA_OUTPUT, EXTRA_CELL, EXTRA_LENGTH, EXTRA_GATES };
enum { EXTRA_COUNT = EXTRA_GATES + 3 };

// X(NAME, ONNX's name, default alpha, default beta, how many of the two it takes)
#define ACTIVATIONS(X)                                                                             \
    X(SIGMOID, "Sigmoid", 0, 0, 0)                                                                 \
    X(TANH, "Tanh", 0, 0, 0)                                                                       \
    X(RELU, "Relu", 0, 0, 0)                                                                       \
    X(AFFINE, "Affine", 1, 0, 2)                                                                   \
    X(LEAKY_RELU, "LeakyRelu", 0.01F, 0, 1)                                                        \
    X(THRESHOLDED_RELU, "ThresholdedRelu", 1, 0, 1)                                                \
    X(SCALED_TANH, "ScaledTanh", 1, 1, 2)                                                          \
    X(HARD_SIGMOID, "HardSigmoid", 0.2F, 0.5F, 2)                                                  \
    X(ELU, "Elu", 1, 0, 1)                                                                         \
    X(SOFTSIGN, "Softsign", 0, 0, 0)                                                               \
    X(SOFTPLUS, "Softplus", 0, 0, 0)

typedef enum ActivationKind {
#define X(NAME, name, alpha, beta, parameters) ACTIVATION_##NAME,
    ACTIVATIONS(X)
#undef X
        ACTIVATION_COUNT
} ActivationKind;

typedef struct ActivationInfo {
    const char *name;
    float alpha;
    float beta;
    int parameters;
} ActivationInfo;

const ActivationInfo *activation_info(ActivationKind kind);

typedef struct Activation {
    ActivationKind kind;
    float alpha;
    float beta;
} Activation;

// All fields are as wide as an int, so that it has no padding. From EXTRA_GATES on, the extras are
// an LSTM's three peepholes, or the bias that a GRU adds before its reset gate applies.
enum { MAX_ACTIVATIONS = 3 };
typedef struct Recurrence {
    Cell cell;
    int is_reversed;                            // a second direction always is
    int is_variant;                             // linear_before_reset, or input_forget
    float clip;                                 // of what goes into the gates' activations
    Activation activations[2][MAX_ACTIVATIONS]; // f, g and h of each direction
} Recurrence;

// An ensemble of decision trees. Its inputs are row-major, and all int32 or all int64, and the
// result [rows, targets] is the float of that width.
//   keys      [rows, columns]
//   branches  [branches, BRANCH_FIELDS]: on to the high link if the column's key is above the bound
//   roots     [trees]: a link for each
//   leaves    [entries, LEAF_FIELDS]: twice a target, plus 1 if it ends a leaf; a weight's bits
// A link is a branch's number, or the complement of a leaf's first entry. All are in range, and
// they form no cycle. The weights that a row reaches are combined, starting from the identity.
enum { BRANCH_BOUND, BRANCH_COLUMN, BRANCH_LOW, BRANCH_HIGH, BRANCH_FIELDS };
enum { LEAF_TARGET, LEAF_WEIGHT, LEAF_FIELDS };
enum { TREES_KEYS, TREES_BRANCHES, TREES_ROOTS, TREES_LEAVES, TREES_INPUTS };
typedef struct Trees {
    Reduction reduction; // SUM, MIN or MAX
} Trees;

// Pairwise coupling finds the probability of each class from that of class i against class j, given
// for each i < j in order. It is Wu, Lin and Weng's second method (2004), with LIBSVM's rule for
// when to stop, so that the results are those of the library that trained the model.
enum { COUPLING_SWEEPS = 100 };
#define COUPLING_TOLERANCE 0.005F // over the number of classes

// Greedy non-maximum suppression, as ONNX defines it. Its inputs are row-major.
//   boxes       float32 [batch, n, 4]
//   scores      float32 [batch, classes, n]. Ties go by position, and NaN is above every number.
//   thresholds  float32 [2]: of the overlap, and of a score
//   most        int32 [1]: how many boxes a class may keep
//   result      int32 [batch, classes, 1 + room]: how many it kept, then their numbers, then zeros
enum { SUPPRESS_BOXES, SUPPRESS_SCORES, SUPPRESS_THRESHOLDS, SUPPRESS_MOST, SUPPRESS_INPUTS };
typedef struct Suppress {
    int is_centred;          // a box is its centre and its size, rather than two corners
    int has_score_threshold; // else even a NaN passes
} Suppress;

typedef union Attributes {
    int input; // which of the segment's inputs; for a copy, which of its results, from 1
    int axis;
    MapFunction function;
    View view;
    Take take;
    Fault fault;
    Rows rows;
    Scatter scatter;
    Matmul matmul;
    Window window;
    Attention attention;
    Recurrence recurrence;
    Trees trees;
    Suppress suppress;
} Attributes;

#endif
