// Turns an expression's steps into the interpreter's instructions, and gives them slots.
#include "providers/cpu/interp/take.h"

enum { COSTLY_STEPS = 8, SHORT_COLUMNS = 8 };

// Appends an instruction, which varies as its arguments do, and returns its number.
static int emit(FusedExpression *fused, Instruction instruction) {
    for (int i = 0; i < instruction.argument_count; i++) {
        const Instruction *argument = &fused->instructions[instruction.arguments[i]];
        instruction.varies_by_row |= argument->varies_by_row;
        instruction.varies_by_column |= argument->varies_by_column;
    }
    if (instruction.argument_count > 0) {
        instruction.from = fused->instructions[instruction.arguments[0]].type;
    }
    instruction.size = (int)class_size(type_class(instruction.type));
    fused->instructions[fused->instruction_count] = instruction;
    fused->cost++;
    return fused->instruction_count++;
}

static int emit_on(FusedExpression *fused, Opcode opcode, Type type, int x) {
    return emit(fused, (Instruction){
                           .opcode = opcode, .type = type, .arguments = {x}, .argument_count = 1});
}

static int emit_map(FusedExpression *fused, MapFunction function, Type type, const int *arguments) {
    Instruction map = {.opcode = OPCODE_MAP, .type = type, .function = function};
    for (; map.argument_count < map_info(function)->inputs; map.argument_count++) {
        map.arguments[map.argument_count] = arguments[map.argument_count];
    }
    Class class = type_class(fused->instructions[arguments[map.argument_count - 1]].type);
    map.loop = function == MAP_CAST ? cast_loop(fused->isa, class, type_class(type))
                                    : map_loop(fused->isa, function, class);
    fused->cost += map_info(function)->is_costly ? COSTLY_STEPS : 0;
    return emit(fused, map);
}

static int emit_is_zero(FusedExpression *fused, int x) {
    Type type = fused->instructions[x].type;
    int zero = emit(fused, (Instruction){.opcode = OPCODE_CONSTANT, .type = type});
    return emit_map(fused, MAP_EQUAL, TENON_BOOL, (int[3]){x, zero});
}

static int emit_recode(FusedExpression *fused, int x, Type from, Type to) {
    int recoded = emit_on(fused, OPCODE_RECODE, to, x);
    fused->instructions[recoded].from = from;
    return recoded;
}

// Rounds or wraps to `type`, unless the store that comes next will.
static int emit_fit(FusedExpression *fused, int x, Type type, bool is_stored) {
    return type_is_native(type) || is_stored ? x : emit_recode(fused, x, type, type);
}

static int emit_cast(FusedExpression *fused, int x, Type type, bool is_stored) {
    Class from = type_class(fused->instructions[x].type);
    if (type == TENON_BOOL) {
        return emit_is_zero(fused, emit_is_zero(fused, x));
    }
    if (from == CLASS_F64 && type_is_float(type) && !type_is_native(type)) {
        return emit_on(fused, OPCODE_NARROW, type, x);
    }
    if (from != type_class(type)) {
        x = emit_map(fused, MAP_CAST, type, (int[3]){x});
    }
    return emit_fit(fused, x, type, is_stored);
}

static bool can_overflow(MapFunction function) {
    switch (function) {
    case MAP_NEG:
    case MAP_ABS:
    case MAP_NOT:
    case MAP_ADD:
    case MAP_SUB:
    case MAP_MUL:
    case MAP_DIV:
    case MAP_POW:
    case MAP_SHIFT_LEFT:
        return true;
    default:
        return false;
    }
}

static int emit_function(FusedExpression *fused, const Step *step, const int *in, bool is_stored) {
    const Step *steps = fused->expression->steps;
    bool is_float = type_is_float(step->type);
    if (step->function == MAP_CAST) {
        return emit_cast(fused, in[0], step->type, is_stored);
    }
    if (step->function == MAP_BITCAST) {
        return emit_recode(fused, in[0], steps[step->arguments[0]].type, step->type);
    }
    if (step->function == MAP_NOT && step->type == TENON_BOOL) {
        return emit_is_zero(fused, in[0]);
    }
    if (step->function == MAP_POW && is_float && steps[step->arguments[1]].kind == STEP_IMMEDIATE &&
        steps[step->arguments[1]].immediate.real == 2) {
        return emit_map(fused, MAP_MUL, step->type, (int[3]){in[0], in[0]});
    }
    int x = emit_map(fused, step->function, step->type, in);
    bool wraps = !is_float && can_overflow(step->function);
    return wraps ? emit_fit(fused, x, step->type, is_stored) : x;
}

// With short rows, an operand that varies at all is spread over the block, so that the steps after
// it see one long row.
static void vary_as_operand(const FusedExpression *fused, Instruction *instruction, int operand) {
    bool by_row = nest_stride(&fused->rows, operand) != 0;
    bool by_column = nest_stride(&fused->columns, operand) != 0;
    bool spreads = (by_row || by_column) && nest_run(&fused->columns) < SHORT_COLUMNS;
    instruction->varies_by_row = by_row || spreads;
    instruction->varies_by_column = by_column || spreads;
}

// Emits those offsets of the chain that ends at step `at` whose indices vary by column, or those
// whose indices do not. Returns their sum, or NO_STEP if there are none.
static int emit_offsets(FusedExpression *fused, int at, const int *values, bool vary_by_column) {
    if (at == NO_STEP) {
        return NO_STEP;
    }
    const Step *step = &fused->expression->steps[at];
    int base = emit_offsets(fused, step->arguments[1], values, vary_by_column);
    int index = values[step->arguments[0]];
    if (fused->instructions[index].varies_by_column != vary_by_column) {
        return base;
    }
    return emit(fused, (Instruction){.opcode = OPCODE_OFFSET,
                                     .type = fused->has_narrow_offsets ? TENON_INT32 : TENON_INT64,
                                     .arguments = {index, base},
                                     .argument_count = base == NO_STEP ? 1 : 2,
                                     .step = step});
}

// The offsets of whole rows stay apart, so that the rest may be the same for every row.
static int emit_take(FusedExpression *fused, const Step *step, const int *values) {
    Instruction take = {.opcode = OPCODE_TAKE, .type = step->type, .step = step};
    for (int vary_by_column = 1; vary_by_column >= 0; vary_by_column--) {
        take.arguments[take.argument_count] =
            emit_offsets(fused, step->arguments[0], values, vary_by_column);
        take.argument_count += take.arguments[take.argument_count] != NO_STEP;
    }
    vary_as_operand(fused, &take, step->operand);
    return emit(fused, take);
}

static int emit_step(FusedExpression *fused, const Step *step, const int *values, bool is_stored) {
    static const Opcode opcodes[] = {
        [STEP_LOAD] = OPCODE_LOAD,          [STEP_IOTA] = OPCODE_IOTA,
        [STEP_IMMEDIATE] = OPCODE_CONSTANT, [STEP_RESULT] = OPCODE_RESULT,
        [STEP_CHECK] = OPCODE_CHECK,        [STEP_MAP] = OPCODE_MAP};
    if (step->kind == STEP_OFFSET) {
        return NO_STEP; // its take emits it
    }
    if (step->kind == STEP_TAKE) {
        return emit_take(fused, step, values);
    }
    Instruction instruction = {.opcode = opcodes[step->kind], .type = step->type, .step = step};
    for (int i = 0; i < COUNT_OF(step->arguments) && step->arguments[i] != NO_STEP; i++) {
        instruction.arguments[instruction.argument_count++] = values[step->arguments[i]];
    }
    if (step->kind == STEP_MAP) {
        return emit_function(fused, step, instruction.arguments, is_stored);
    }
    if (step->kind == STEP_RESULT) {
        instruction.varies_by_row = instruction.varies_by_column = true;
        return emit_fit(fused, emit(fused, instruction), step->type,
                        is_stored || type_is_float(step->type));
    }
    if (step->kind == STEP_IMMEDIATE) {
        instruction.constant = number_from_scalar(type_class(step->type), step->immediate);
    } else if (step->kind != STEP_CHECK) {
        vary_as_operand(fused, &instruction, step->operand);
    }
    return emit(fused, instruction);
}

static bool is_uniform(const FusedExpression *fused, int at) {
    return !fused->instructions[at].varies_by_row && !fused->instructions[at].varies_by_column;
}

// Returns NO_STEP if no idiom ends at the step.
static int emit_idiom(FusedExpression *fused, int at, const int *values) {
    const Step *steps = fused->expression->steps;
    int byte = match_lookup(fused->expression, at);
    if (byte != NO_STEP) {
        int found = emit_on(fused, OPCODE_LOOK_UP, steps[at].type, values[byte]);
        fused->instructions[found].step = &steps[at];
        return found;
    }
    int arguments[3];
    Idiom idiom = match_idiom(steps, at, arguments);
    if (idiom == IDIOM_NONE) {
        return NO_STEP;
    }
    Instruction map = {.opcode = OPCODE_MAP,
                       .type = steps[at].type,
                       .function = steps[at].function,
                       .argument_count = idiom_arity(idiom),
                       .loop = fused->isa->idioms[idiom]};
    for (int i = 0; i < map.argument_count; i++) {
        map.arguments[i] = values[arguments[i]];
    }
    map.quantises = HAS_RARE_PATHS && fused->isa->quantise &&
                    (idiom == IDIOM_TO_UINT8 || idiom == IDIOM_TO_INT8) &&
                    is_uniform(fused, map.arguments[1]) && is_uniform(fused, map.arguments[2]);
    return emit(fused, map);
}

// Keeps only what instruction `last` needs, since an idiom leaves its first steps unused.
static void drop_unused(FusedExpression *fused, int last) {
    bool is_used[MAX_STEPS * INSTRUCTIONS_PER_STEP];
    int places[MAX_STEPS * INSTRUCTIONS_PER_STEP];
    Instruction *all = fused->instructions;
    for (int at = 0; at <= last; at++) {
        is_used[at] = at == last;
    }
    for (int at = last; at >= 0; at--) {
        for (int i = 0; is_used[at] && i < all[at].argument_count; i++) {
            is_used[all[at].arguments[i]] = true;
        }
    }
    fused->instruction_count = 0;
    for (int at = 0; at <= last; at++) {
        places[at] = fused->instruction_count;
        for (int i = 0; i < all[at].argument_count; i++) {
            all[at].arguments[i] = places[all[at].arguments[i]];
        }
        all[places[at]] = all[at];
        fused->instruction_count += is_used[at];
    }
}

// An instruction may overwrite an argument only if their elements lie in the same places.
static bool can_overwrite(const Instruction *instruction, const Instruction *argument) {
    return instruction->opcode == OPCODE_MAP && instruction->size == argument->size &&
           instruction->varies_by_row == argument->varies_by_row &&
           instruction->varies_by_column == argument->varies_by_column;
}

// Slot 0 is kept for an instruction's own temporary.
static void assign_slots(FusedExpression *fused) {
    int last_use[MAX_STEPS * INSTRUCTIONS_PER_STEP];
    int holder[MAX_STEPS * INSTRUCTIONS_PER_STEP + 1];
    Instruction *all = fused->instructions;
    for (int at = 0; at < fused->instruction_count; at++) {
        last_use[at] = at;
        for (int i = 0; i < all[at].argument_count; i++) {
            last_use[all[at].arguments[i]] = at;
        }
    }
    fused->slot_count = 1;
    for (int at = 0; at < fused->instruction_count; at++) {
        if (all[at].opcode == OPCODE_CONSTANT || all[at].opcode == OPCODE_RESULT) {
            continue;
        }
        int slot = 1;
        while (slot < fused->slot_count && last_use[holder[slot]] >= at &&
               !(last_use[holder[slot]] == at && can_overwrite(&all[at], &all[holder[slot]]))) {
            slot++;
        }
        fused->slot_count += slot == fused->slot_count;
        holder[slot] = at;
        all[at].slot = slot;
    }
}

static bool is_copy(const FusedExpression *fused) {
    const Step *steps = fused->expression->steps;
    int count = fused->expression->step_count;
    bool keeps_bits = count == 1 || (count == 2 && step_is_map(&steps[1], MAP_BITCAST));
    return fused->output && keeps_bits && steps[0].kind == STEP_LOAD &&
           steps[count - 1].type == fused->output->type && type_bits(steps[0].type) >= 8;
}

bool fused_compile(FusedExpression *fused, Arena *arena) {
    const Expression *expression = fused->expression;
    int capacity = 0;
    for (int at = 0; at < expression->step_count; at++) {
        capacity += type_is_native(expression->steps[at].type) ? 1 : INSTRUCTIONS_PER_STEP;
    }
    fused->instructions = ARENA_NEW(arena, Instruction, capacity);
    if (!fused->instructions) {
        return false;
    }
    fused->has_narrow_offsets = has_narrow_offsets(expression);
    int values[MAX_STEPS];
    int value = 0;
    for (int at = 0; at < expression->step_count; at++) {
        const Step *step = &expression->steps[at];
        bool is_stored =
            at == expression->step_count - 1 && fused->output && fused->output->type == step->type;
        value = emit_idiom(fused, at, values);
        value = values[at] = value != NO_STEP ? value : emit_step(fused, step, values, is_stored);
        if (!fused->output || step->kind == STEP_RESULT) {
            fused->plane_size = class_size(type_class(step->type));
        }
    }
    drop_unused(fused, value);
    assign_slots(fused);
    fused->is_copy = is_copy(fused);

    // The extra line keeps the slots from sharing cache sets.
    int64_t elements = min_i64(BLOCK_ELEMENTS, shape_count(&expression->domain));
    fused->slot_bytes =
        (size_t)round_up(elements * (int64_t)sizeof(Number) + MEMORY_ALIGNMENT, MEMORY_ALIGNMENT);
    return true;
}
