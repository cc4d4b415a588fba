// The interpreter of fused expressions. A value that is uniform along the rows or the columns of a
// block is computed once along them.
#include <string.h>

#include "providers/cpu/interp/take.h"

// One block, in which every view is linear.
typedef struct Block {
    const FusedExpression *fused;
    Worker *worker;
    Extent extent;
    Plane result;
    int64_t addresses[MAX_LOOP_VIEWS];
    Plane values[MAX_STEPS * INSTRUCTIONS_PER_STEP];
} Block;

static Elements view_elements(const Block *block, const Operand *operand, int view) {
    const FusedExpression *fused = block->fused;
    return (Elements){operand->type, block->worker->buffers[operand->buffer],
                      operand->view.offset + block->addresses[view],
                      nest_stride(&fused->rows, view), nest_stride(&fused->columns, view)};
}

static Elements operand_elements(const Block *block, const Instruction *instruction) {
    int operand = instruction->step->operand;
    return view_elements(block, &block->fused->expression->operands[operand], operand);
}

static void *slot_data(const Block *block, int slot) {
    return block->worker->scratch + block->fused->slots + slot * block->fused->slot_bytes;
}

static int64_t index_in(Plane plane, int64_t row, int64_t column) {
    return row * plane.row_stride + column * plane.column_stride;
}

static void run_iota(const Block *block, int view, Plane out, Extent extent) {
    const FusedExpression *fused = block->fused;
    int64_t first = fused->expression->operands[view].view.offset + block->addresses[view];
    Extent steps = {nest_stride(&fused->rows, view), nest_stride(&fused->columns, view)};
    fused->isa->count_up(out, extent, first, steps);
}

static void run_check(const Block *block, const Instruction *instruction, Plane out,
                      Extent extent) {
    Mapping test = {.out = dense_plane(NULL, extent.columns),
                    .in = {block->values[instruction->arguments[1]]},
                    .extent = extent};
    mapping_flatten(&test);
    if (!block->fused->isa->are_all_true(test.in[0], test.extent)) {
        worker_raise(block->worker, instruction->step, 0);
    }
    plane_move(block->fused->isa, instruction->size, out, block->values[instruction->arguments[0]],
               extent);
}

static Positions first_argument(const Block *block, const Instruction *instruction) {
    int argument = instruction->arguments[0];
    return (Positions){block->values[argument], block->fused->instructions[argument].size};
}

static Plane second_argument_or_zero(const Block *block, const Instruction *instruction) {
    static const Number zero = {.u64 = 0};
    return instruction->argument_count > 1 ? block->values[instruction->arguments[1]]
                                           : uniform_plane(&zero);
}

static void run_offset(const Block *block, const Instruction *instruction, Plane out,
                       Extent extent) {
    Plane base = second_argument_or_zero(block, instruction);
    int64_t bad_index = 0;
    if (!offsets_find(&(Taking){block->fused->isa, extent, slot_data(block, 0)}, instruction->step,
                      (Positions){out, instruction->size}, first_argument(block, instruction), base,
                      &bad_index)) {
        worker_raise(block->worker, instruction->step, bad_index);
    }
}

static void run_take(const Block *block, const Instruction *instruction, Plane out, Extent extent) {
    offsets_take(&(Taking){block->fused->isa, extent, slot_data(block, 0)}, out,
                 operand_elements(block, instruction), first_argument(block, instruction),
                 second_argument_or_zero(block, instruction));
}

static void run_look_up(const Block *block, const Instruction *instruction, Plane out,
                        Extent extent) {
    const FusedExpression *fused = block->fused;
    Mapping mapping = {
        .out = out, .in = {block->values[instruction->arguments[0]]}, .extent = extent};
    mapping_flatten(&mapping);
    fused->isa->look_up(&mapping, step_table(fused->expression, instruction->step, block->worker));
}

static bool try_to_quantise(const Block *block, const Instruction *instruction, Plane out,
                            Extent extent, bool as_bytes) {
    const int *arguments = instruction->arguments;
    Mapping mapping = {.out = out,
                       .in = {block->values[arguments[0]], block->values[arguments[1]],
                              block->values[arguments[2]]},
                       .extent = extent};
    mapping_flatten(&mapping);
    return block->fused->isa->quantise(&mapping, instruction->type == TENON_INT8, as_bytes);
}

static void run_map(const Block *block, const Instruction *instruction, Plane out, Extent extent) {
    Mapping mapping = {.out = out, .extent = extent, .function = instruction->function};
    if (instruction->function == MAP_CAST) {
        mapping.from = type_class(instruction->from);
    }
    for (int i = 0; i < instruction->argument_count; i++) {
        mapping.in[i] = block->values[instruction->arguments[i]];
    }
    mapping_run(instruction->loop, &mapping);
}

static void run_recode(const Block *block, const Instruction *instruction, Plane out,
                       Extent extent) {
    Elements stored = {instruction->from, slot_data(block, 0), 0, extent.columns, 1};
    plane_store(block->fused->isa, &stored, block->values[instruction->arguments[0]], extent);
    stored.type = instruction->type;
    plane_load(block->fused->isa, out, &stored, extent);
}

static void run_narrow(Type type, Plane in, Plane out, Extent extent) {
    for (int64_t row = 0; row < extent.rows; row++) {
        for (int64_t column = 0; column < extent.columns; column++) {
            double x = ((double *)in.data)[index_in(in, row, column)];
            ((float *)out.data)[row * out.row_stride + column] =
                (float)narrow_float_decode(type, narrow_float_encode(type, x));
        }
    }
}

static bool can_read_in_place(const Elements *in, Extent extent) {
    enum { LONG_ROW = 8 };
    bool is_dense = in->row_stride == in->column_stride * extent.columns || extent.rows == 1;
    return type_is_native(in->type) && in->column_stride == (extent.columns > 1) &&
           (is_dense || extent.columns >= LONG_ROW);
}

// Returns where the instruction's value is: in `out`, unless it was in memory already.
static Plane run_instruction(const Block *block, const Instruction *instruction, Plane out,
                             Extent extent) {
    switch (instruction->opcode) {
    case OPCODE_CONSTANT:
        return uniform_plane(&instruction->constant);
    case OPCODE_RESULT:
        return block->result;
    case OPCODE_LOAD: {
        Elements in = operand_elements(block, instruction);
        if (can_read_in_place(&in, extent)) {
            return elements_plane(&in);
        }
        plane_load(block->fused->isa, out, &in, extent);
        break;
    }
    case OPCODE_IOTA:
        run_iota(block, instruction->step->operand, out, extent);
        break;
    case OPCODE_OFFSET:
        run_offset(block, instruction, out, extent);
        break;
    case OPCODE_TAKE:
        run_take(block, instruction, out, extent);
        break;
    case OPCODE_LOOK_UP:
        run_look_up(block, instruction, out, extent);
        break;
    case OPCODE_MAP:
        if (!HAS_RARE_PATHS || !instruction->quantises ||
            !try_to_quantise(block, instruction, out, extent, false)) {
            run_map(block, instruction, out, extent);
        }
        break;
    case OPCODE_CHECK:
        run_check(block, instruction, out, extent);
        break;
    case OPCODE_RECODE:
        run_recode(block, instruction, out, extent);
        break;
    case OPCODE_NARROW:
        run_narrow(instruction->type, block->values[instruction->arguments[0]], out, extent);
        break;
    }
    return (Plane){out.data, instruction->varies_by_row ? out.row_stride : 0,
                   instruction->varies_by_column};
}

// Runs those from `first` to before `end`. The expression's last writes straight to `target`, if
// one is given and the result fills it.
static Plane run_instructions(Block *block, int first, int end, Plane target) {
    const FusedExpression *fused = block->fused;
    Plane value = {0};
    for (int at = first; at < end; at++) {
        const Instruction *instruction = &fused->instructions[at];
        Extent extent = {instruction->varies_by_row ? block->extent.rows : 1,
                         instruction->varies_by_column ? block->extent.columns : 1};
        bool is_direct = at == fused->instruction_count - 1 && target.data &&
                         extent.rows == block->extent.rows &&
                         extent.columns == block->extent.columns;
        Plane out =
            is_direct ? target : dense_plane(slot_data(block, instruction->slot), extent.columns);
        value = block->values[at] = run_instruction(block, instruction, out, extent);
    }
    return value;
}

static void write_block(Block *block) {
    const FusedExpression *fused = block->fused;
    Elements out = view_elements(block, fused->output, fused->expression->operand_count);
    if (fused->is_copy) {
        Elements in = operand_elements(block, &fused->instructions[0]);
        plane_move(fused->isa, type_bits(out.type) / 8, elements_plane(&out), elements_plane(&in),
                   block->extent);
        return;
    }
    bool is_direct = type_is_native(out.type) && out.column_stride == 1;
    Plane target = is_direct ? elements_plane(&out) : (Plane){0};
    int count = fused->instruction_count;
    const Instruction *last = &fused->instructions[count - 1];
    int first = 0;
    if (HAS_RARE_PATHS && last->quantises && last->type == out.type && out.column_stride == 1) {
        first = count - 1;
        run_instructions(block, 0, first, target);
        if (try_to_quantise(block, last, elements_plane(&out), block->extent, true)) {
            return;
        }
    }
    Plane value = run_instructions(block, first, count, target);
    bool is_full = (value.row_stride || block->extent.rows == 1) &&
                   (value.column_stride || block->extent.columns == 1);
    if (!is_direct || value.data != target.data || !is_full) {
        plane_store(fused->isa, &out, value, block->extent);
    }
}

static void read_block(Block *block, Plane out) {
    const FusedExpression *fused = block->fused;
    Plane value = run_instructions(block, 0, fused->instruction_count, out);
    if (value.data != out.data) {
        plane_move(fused->isa, fused->plane_size, out, value, block->extent);
    }
}

// Cuts the region into blocks.
void fused_run(const FusedExpression *fused, Worker *worker, const Region *region, Plane plane) {
    Block block;
    block.fused = fused;
    block.worker = worker;
    size_t address_bytes = (size_t)fused->rows.view_count * sizeof(int64_t);
    // A copy of whole rows uses no slots, and reads nothing twice.
    bool streams = HAS_RARE_PATHS && fused->is_copy && nest_stride(&fused->columns, 0) == 1 &&
                   nest_stride(&fused->columns, fused->rows.view_count - 1) == 1;
    int64_t most = streams ? INT32_MAX : BLOCK_ELEMENTS;
    for (int64_t column = 0; column < region->extent.columns; column += block.extent.columns) {
        int64_t starts[MAX_LOOP_VIEWS];
        memset(starts, 0, address_bytes);
        int64_t run = nest_locate(&fused->columns, region->column + column, starts);
        block.extent.columns = min_i64(min_i64(run, most), region->extent.columns - column);
        int64_t height = most / block.extent.columns;
        for (int64_t row = 0; row < region->extent.rows; row += block.extent.rows) {
            memcpy(block.addresses, starts, address_bytes);
            run = nest_locate(&fused->rows, region->row + row, block.addresses);
            block.extent.rows = min_i64(min_i64(run, height), region->extent.rows - row);
            block.result = plane.data ? plane_from(plane, row, column, fused->plane_size) : plane;
            if (fused->output) {
                write_block(&block);
            } else {
                read_block(&block, block.result);
            }
        }
    }
}

// NULL data unless the region is one plane of the operand, with column stride 1.
static Plane find_region(const FusedExpression *fused, const Worker *worker, const Region *region,
                         const Operand *operand, int view) {
    int64_t offsets[MAX_LOOP_VIEWS];
    memset(offsets, 0, (size_t)fused->rows.view_count * sizeof *offsets);
    if (nest_stride(&fused->columns, view) != 1 ||
        nest_locate(&fused->rows, region->row, offsets) < region->extent.rows ||
        nest_locate(&fused->columns, region->column, offsets) < region->extent.columns) {
        return (Plane){0};
    }
    return elements_plane(&(Elements){operand->type, worker->buffers[operand->buffer],
                                      operand->view.offset + offsets[view],
                                      nest_stride(&fused->rows, view), 1});
}

Plane fused_find(const FusedExpression *fused, const Worker *worker, const Region *region) {
    const Operand *operand = fused->expression->operands;
    bool only_loads = fused->expression->step_count == 1 &&
                      fused->instructions[0].opcode == OPCODE_LOAD && type_is_native(operand->type);
    return only_loads ? find_region(fused, worker, region, operand, 0) : (Plane){0};
}

Plane fused_find_output(const FusedExpression *fused, const Worker *worker, const Region *region) {
    bool only_stores = fused->instruction_count == 1 &&
                       fused->instructions[0].opcode == OPCODE_RESULT &&
                       fused->output->type == TENON_FLOAT32;
    return only_stores
               ? find_region(fused, worker, region, fused->output, fused->expression->operand_count)
               : (Plane){0};
}
