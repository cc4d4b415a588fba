// Boxes: rectangular parts of tensors, and how a primitive computes just one of them.
#ifndef TENON_COMPILER_REWRITE_BOXES_H
#define TENON_COMPILER_REWRITE_BOXES_H

#include "compiler/evaluate.h"
#include "ir/build.h"

typedef struct Box {
    int64_t start[MAX_RANK];
    Shape shape;
} Box;

static inline Box box_whole(const Node *node) {
    return (Box){.shape = node->shape};
}

static inline int64_t box_end(const Box *box, int axis) {
    return box->start[axis] + box->shape.dims[axis];
}

static inline void box_set(Box *box, int axis, int64_t start, int64_t end) {
    box->start[axis] = start;
    box->shape.dims[axis] = end - start;
}

void box_include(Box *box, const Box *other); // grows it to hold the other too
View box_view(View view, const Box *box);     // what the view shows of a box of its own shape

// The box `wanted` of a tensor, given a value that is its box `held`.
Value box_slice(Value value, const Box *held, const Box *wanted);

// ---- Primitives

// Grows a box of a node's result to one that the node can compute alone.
void box_make_computable(const Node *node, Box *box);

// The box of an input that a computable box depends on. It is empty if there is none.
Box box_needed(Evaluator *evaluator, const Node *node, const Box *box, int input);

// Builds the box from those of the inputs, which are NULL where they are empty.
Value box_compute(const Node *node, const Box *box, Value *inputs, const Box *needed);

// ---- A tensor in tiles (tiled.c)

// Equal tiles that cover a shape, in row-major order. Those at the far edges may be smaller.
typedef struct Grid {
    Shape whole;
    Shape tile;
} Grid;

int64_t grid_count(const Grid *grid);
Box grid_tile(const Grid *grid, int64_t number);

typedef struct Tiled {
    Grid grid;
    Value *tiles;
    bool is_inner; // as in Node
    Rows partial;  // along these axes, the tiles are partial results of a reduction
} Tiled;

Value tiled_read(const Tiled *tensor, const Box *box);

// The next two keep each kernel's operand within one page, of `page` elements.
Value tiled_in_pages(const Tiled *tensor, int64_t page); // the whole, as a concat of flat runs
Value paged_read(Value input, const Box *box, int64_t page);

// One step of a reduction over partial results. It keeps float32's range between kernels.
Value combine_partials(Value a, Value b, Reduction reduction);

#endif
