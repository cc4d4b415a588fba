// A fused expression, compiled for an interpreter that works on cache-sized 2-D blocks. The
// domain's axes are sorted into rows and columns, and each of the two is numbered row-major.
#ifndef TENON_PROVIDERS_CPU_INTERP_EXPRESSION_H
#define TENON_PROVIDERS_CPU_INTERP_EXPRESSION_H

#include "ir/schedule.h"
#include "providers/cpu/interp/planes.h"

// What one thread of one execution has to itself.
typedef struct Worker {
    _Alignas(MEMORY_ALIGNMENT) void *const *buffers;
    uint8_t *scratch;
    uint8_t *common;    // the first worker's scratch
    const Step *failed; // the check or the offset that has met a fault, or NULL
    int64_t bad_index;
    const void *prepared; // the plan whose last task has left something in `scratch`, or NULL
} Worker;

// Notes a fault, if the step is one that reports them.
static inline void worker_raise(Worker *worker, const Step *step, int64_t index) {
    if (step->error_code && (!worker->failed || step->error_code > worker->failed->error_code)) {
        worker->failed = step;
        worker->bad_index = index;
    }
}

typedef struct AxisList {
    int count;
    int axes[MAX_RANK]; // the outermost first
} AxisList;

AxisList axis_range(int from, int to);
AxisList axis_all_but(int rank, int axis);

// A loop nest: Loops, stored with room for only the views that it has.
typedef struct Nest {
    int count;
    int view_count;
    int64_t *sizes;
    int64_t *strides; // [loop][view]
} Nest;

bool nest_init(Nest *nest, Arena *arena, const Shape *domain, const AxisList *axes,
               const View *const *views, int view_count);

// Adds each view's distance to position `index` to `offsets`. Returns how many positions are left
// in the innermost loop, that one included.
int64_t nest_locate(const Nest *nest, int64_t index, int64_t *offsets);

static inline int64_t nest_stride(const Nest *nest, int view) {
    return nest->strides[(nest->count - 1) * nest->view_count + view];
}

static inline int64_t nest_run(const Nest *nest) {
    return nest->sizes[nest->count - 1];
}

int64_t nest_total(const Nest *nest);

typedef struct Region {
    int64_t row;
    int64_t column;
    Extent extent;
} Region;

typedef enum Opcode {
    OPCODE_CONSTANT,
    OPCODE_RESULT,
    OPCODE_LOAD,
    OPCODE_IOTA,
    OPCODE_OFFSET,
    OPCODE_CHECK,
    OPCODE_TAKE,
    OPCODE_LOOK_UP,
    OPCODE_MAP,
    OPCODE_RECODE, // stores as `from` and loads as `type`, which rounds, wraps or reinterprets
    OPCODE_NARROW  // rounds a float64 to the narrow float `type` in one step
} Opcode;

typedef struct Instruction {
    Opcode opcode;
    Type type;
    Type from; // of the first argument
    MapFunction function;
    int arguments[3];
    int argument_count;
    int size; // of an element in its class
    int slot;
    bool varies_by_row; // within a block
    bool varies_by_column;
    bool quantises; // Isa.quantise may stand in for the loop
    MapLoop loop;
    Number constant;
    const Step *step;
} Instruction;

enum { BLOCK_ELEMENTS = 2048, INSTRUCTIONS_PER_STEP = 4, NO_OPERAND = -1 };

// An epilogue that the GEMM micro-kernel can do as a Finish, perhaps followed by an activation. The
// first three fields are operands' numbers, or NO_OPERAND.
typedef struct Chain {
    bool is_matched;
    int bias;
    int residual;
    int slope;
    Finish limits;
    MapLoop activation;
    Number activation_numbers[2]; // the activation's other arguments
} Chain;

typedef struct FusedExpression {
    const Isa *isa;
    const Expression *expression;
    const Operand *output; // NULL in a prologue. Its view comes after the operands'.
    Nest rows;
    Nest columns;
    Instruction *instructions;
    int instruction_count;
    bool has_narrow_offsets; // they are int32, though their steps say int64
    bool is_copy;            // of one operand's bits
    int64_t plane_size;      // of an element of a prologue's value, or of the anchor's result
    int64_t cost;            // per element, in simple steps
    size_t slots;            // where they start in a worker's scratch
    size_t slot_bytes;
    int slot_count;
    Chain chain;
} FusedExpression;

// fused_arrange makes the loop nests from the given axes. fused_arrange_freely chooses the axes
// itself, for a kernel with no anchor, and says whether some operand is read transposed. All three
// return false when memory runs out.
bool fused_arrange(FusedExpression *fused, Arena *arena, const AxisList *rows,
                   const AxisList *columns);
bool fused_arrange_freely(FusedExpression *fused, Arena *arena, bool *transposes);
bool fused_compile(FusedExpression *fused, Arena *arena);

// Evaluates a prologue into `plane`, in its class. Evaluates an epilogue on the anchor's result in
// `plane`, and stores it.
void fused_run(const FusedExpression *fused, Worker *worker, const Region *region, Plane plane);

// The region of a prologue that only loads, if it can be read where it is; else NULL data.
Plane fused_find(const FusedExpression *fused, const Worker *worker, const Region *region);

// Where an epilogue that only stores a float32 result would put the region; else NULL data.
Plane fused_find_output(const FusedExpression *fused, const Worker *worker, const Region *region);

// idioms.c. The idiom that ends at a step, with the steps that are its arguments.
Idiom match_idiom(const Step *steps, int at, int arguments[3]);
int idiom_arity(Idiom idiom);

// If the step looks a byte up in a ByteTable: the step of that byte. Else NO_STEP.
int match_lookup(const Expression *expression, int at);

static inline ByteTable step_table(const Expression *expression, const Step *lookup,
                                   const Worker *worker) {
    const Operand *table = &expression->operands[lookup->operand];
    return (ByteTable){(const uint8_t *)worker->buffers[table->buffer] + table->view.offset,
                       table->type == TENON_INT8};
}

// kernels/chain.c. If the epilogue is a Chain, fused_attach_chain sets the GEMM to finish and store
// the region by itself, and returns true. fused_activate then applies the activation to what was
// stored.
void fused_match_chain(FusedExpression *fused);
bool fused_attach_chain(const FusedExpression *fused, const Worker *worker, const Region *region,
                        GemmBlock *gemm);
void fused_activate(const FusedExpression *fused, Plane stored, Extent extent);

#endif
