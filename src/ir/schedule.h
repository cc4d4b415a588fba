// What a provider is given to run: fused kernels in order, over buffers with a planned place.
#ifndef TENON_IR_SCHEDULE_H
#define TENON_IR_SCHEDULE_H

#include "ir/graph.h"

// Device memory, which each provider defines. The CPU's is a plain pointer to the bytes.
typedef struct Memory Memory;

typedef enum BufferKind {
    BUFFER_INPUT,     // `index` is its place among the inputs of an execution
    BUFFER_OUTPUT,    // and among the outputs
    BUFFER_WEIGHT,    // `memory` holds it
    BUFFER_LITERAL,   // at `offset` in the schedule's literals
    BUFFER_SCRATCH,   // at `offset` in the scratch block number `index`
    BUFFER_ERROR_WORD // the execution's
} BufferKind;

// The start of each is aligned to its element type; scratch and literals to BUFFER_ALIGNMENT.
enum { BUFFER_ALIGNMENT = 64, NO_BUFFER = -1, WORKSPACE = -2, ERROR_WORD = -3 };
typedef struct Buffer {
    BufferKind kind;
    int index;
    size_t offset;
    size_t bytes;
    size_t page_start; // of an input or an output in pages: each is a buffer, from this byte on
    Memory *memory;
    Memory *const *by_layer; // in place of `memory`: the weight for each layer of an execution
    Value node;              // NULL once the plan is made
} Buffer;

static inline Memory *buffer_weight(const Buffer *buffer, int layer) {
    return buffer->by_layer ? buffer->by_layer[layer] : buffer->memory;
}

// Elements of a buffer, addressed from the buffer's start. Any strides may occur, in stores too.
typedef struct Operand {
    int buffer; // NO_BUFFER for an iota
    Type type;
    View view;
    bool is_side_output;
} Operand;

typedef enum StepKind {
    STEP_LOAD,      // the operand's element
    STEP_IOTA,      // int32: the operand's address itself
    STEP_IMMEDIATE, // `immediate`
    STEP_RESULT,    // the anchor's element, in its class, not yet rounded; `operand` says which
                    // anchor's
    STEP_OFFSET,    // int64: clamp(arguments[0], 0, extent - 1) * stride, plus arguments[1] if any
    STEP_TAKE,      // the element at the operand's address plus the offset arguments[0]
    STEP_CHECK,     // arguments[0]; it raises `error_code` unless arguments[1] is true
    STEP_STORE,     // arguments[0], which it also writes to the operand: a side output
    STEP_MAP        // `function` of the arguments
} StepKind;

enum { NO_STEP = -1 };
typedef struct Step {
    StepKind kind;
    Type type;
    MapFunction function;
    int arguments[3]; // earlier steps, or NO_STEP
    int operand;
    Scalar immediate;
    int64_t extent;
    int64_t stride;
    int32_t error_code; // of a check, or of an offset whose index is checked; else 0
    bool counts_back;   // as in Take
    bool is_inner;      // as in Node: it may not be rounded to its type
} Step;

static inline bool step_is_map(const Step *step, MapFunction function) {
    return step->kind == STEP_MAP && step->function == function;
}

// A value for each position of `domain`: that of the last step. Operands have the domain's shape.
enum { MAX_STEPS = 96, MAX_OPERANDS = 24 };
typedef struct Expression {
    Shape domain;
    Operand *operands;
    int operand_count;
    Step *steps;
    int step_count;
} Expression;

//   primitive                    inputs      prologue       epilogue's domain
//   MAP (no anchor)              -           -              any
//   REDUCE SOFTMAX NORMALISE
//   SCAN TOP_K                   -           x              the result's shape
//   MATMUL                       a, b        -              the result's shape
//   GROUPED_MATMUL               all three   -              the result's shape
//   CONV                         x, weights  -              the result's shape
//   POOL                         x           -              the result's shape
//   ATTENTION                    q, k, v     bias           the result's shape
//   TREES COUPLE SUPPRESS        all         -              the result's shape
//   RECURRENCE                   all three   -              none: it writes `output` itself
//   SCATTER                      indices,    -              none: `output` already holds the data,
//                                updates                    and is changed in place
//
// The inputs of a matmul or a convolution are those of its `kind`. A grouped matmul's choices
// follow them.
//
// For a device that `shares_launches`, one kernel may do more:
// - Its expressions may have side outputs, if it is a map, a reduction, a softmax or a norm. One of
//   a single element is broadcast over the domain, and written at its first position only.
// - A map may have siblings: maps over domains of their own, of which none reads what another
// writes.
// - It may have two anchors that read the same input, and the epilogue gets both results. They are
//   reductions, or GEMVs, as in a gated layer. The second's weights follow the first's.
// - A grouped matmul may have n times fewer rows than its input: it adds up each n neighbours.
// - An attention of one query over a KV cache may have siblings too. The first two append the last
//   key and the last value, which it takes from them. A third, if any, computes the query, for
//   which there is then no buffer.
// - A reduction's result may be broadcast, so that its epilogue has the domain of its prologue.
//
// Several kernels may write parts of one buffer, and with narrow types parts of one byte.
enum { MAX_KERNEL_INPUTS = 9 };
typedef struct Kernel {
    Primitive primitive;
    Attributes attributes;
    Type type;            // of the anchor's result
    GemmKind kind;        // this and the next two: of a matmul or a convolution
    Type accumulator;     // of its sums. An int8 GEMM scales them if `type` is float32.
    BlockFormat blocks;   // of GEMM_BLOCK_QUANTISED
    bool has_checks;      // some step may raise an error code
    bool rounds_operands; // float32 ones of its products may be rounded to float16
    bool sizes_vary;      // other runs may bring other sizes, so it pays to share code with them
    Operand *inputs;
    int input_count;
    Expression prologue;
    Expression epilogue;
    Operand output; // receives the epilogue's value
    // Of a map that appends to a padded tensor: each position of slack moves its output back by so
    // many elements. The slack is its one input; see extent.h.
    int64_t slack_stride;
    int anchor_count;           // 0, 1 or 2
    Reduction second_reduction; // of the second anchor
    struct Kernel *sibling;     // the next, or NULL. Only the first has `origins` and `has_checks`.
    Buffer workspace; // scratch that the provider asked for; its `bytes` are 0 if it asked for none
    int *origins;     // the model's nodes that it covers, in order
    int origin_count;
} Kernel;

static inline bool kernel_is_gemv(const Kernel *kernel) {
    return kernel->primitive == PRIM_MATMUL && kernel->attributes.matmul.is_gemv;
}

// The buffers that a kernel reads, in the order of its operands. Returns how many.
enum { MAX_KERNEL_READS = 2 * MAX_OPERANDS + MAX_KERNEL_INPUTS };
int kernel_reads(const Kernel *kernel, int *buffers);

// Those that it writes, its own output first. Siblings that write one buffer each list it.
enum { MAX_SIBLINGS = 8, MAX_KERNEL_WRITES = MAX_KERNEL_READS };
int kernel_writes(const Kernel *kernel, int *buffers);

// Whether it only copies elements to the same places in another buffer. A device provider leaves it
// out when both are the same memory.
bool kernel_is_mirror(const Kernel *kernel);

// All of an input's elements are indices that must lie from `low` to below `end`.
typedef struct IndexRange {
    int input;
    int64_t low;
    int64_t end;
} IndexRange;

typedef struct Schedule {
    Kernel *kernels;
    int kernel_count;
    Buffer *buffers;
    int buffer_count;
    int input_count;
    int output_count;
    size_t *block_bytes; // the size of each scratch block
    int block_count;
    uint8_t *literals;
    size_t literal_bytes;
    bool has_checks; // as some kernel has
    // If its checks are all of indices that come straight from inputs, the host can make them
    // instead wherever it has those inputs. Else the count is 0.
    IndexRange *index_ranges;
    int index_range_count;
    size_t live_bytes; // the largest sum of tensors alive at once, with inputs and outputs
    // Puts the name of one of the model's nodes before this thread's message. May be NULL.
    void (*blame)(const void *user, int origin, int layer);
    const void *blame_user;
} Schedule;

// A buffer by its number, which may be ERROR_WORD, or WORKSPACE for the kernel's own.
static inline const Buffer *schedule_buffer(const Schedule *schedule, const Kernel *kernel,
                                            int number) {
    static const Buffer error_word = {.kind = BUFFER_ERROR_WORD, .bytes = sizeof(int32_t)};
    if (number == ERROR_WORD) {
        return &error_word;
    }
    return number == WORKSPACE ? &kernel->workspace : &schedule->buffers[number];
}

bool kernel_writes_output(const Schedule *schedule, const Kernel *kernel, int output);

uint64_t schedule_scratch_bytes(const Schedule *schedule);

// Names the kernel's first node in this thread's message.
void schedule_blame(const Schedule *schedule, const Kernel *kernel, int layer);

// That of the operand that is broadcast least, whose memory it pays to follow.
View leading_view(const Expression *expression);

// Nested loops over some axes of a domain, as few as the views allow: unit axes are dropped, and
// neighbours merged where every view walks them as one. There is always at least one.
enum { MAX_LOOP_VIEWS = MAX_OPERANDS + 4 };
typedef struct Loops {
    int count;
    int64_t sizes[MAX_RANK];                   // the outermost first
    int64_t strides[MAX_LOOP_VIEWS][MAX_RANK]; // of each view, along each loop
} Loops;

// `axes` lists the axes to walk, the outermost first.
void loops_make(Loops *loops, const Shape *domain, const int *axes, int axis_count,
                const View *const *views, int view_count);

#endif
