// Recognises and runs a Requantiser. Matching walks from the sums on, along steps that have one
// reader each.
#include "providers/cpu/kernels/requantise.h"

#include <math.h>
#include <string.h>

typedef struct Walk {
    const Expression *expression;
    int column_axis;
    int at;
} Walk;

static int count_reads(const Step *step, int at) {
    return (step->arguments[0] == at) + (step->arguments[1] == at) + (step->arguments[2] == at);
}

// The one step that reads step `at`, or NO_STEP.
static int sole_reader(const Expression *expression, int at) {
    int reader = NO_STEP;
    int reads = 0;
    for (int later = at + 1; at != NO_STEP && later < expression->step_count; later++) {
        int own = count_reads(&expression->steps[later], at);
        reader = own ? later : reader;
        reads += own;
    }
    return reads == 1 ? reader : NO_STEP;
}

// The next step, if it is this function of the walk's value.
static const Step *peek(const Walk *walk, MapFunction function, Type type) {
    int next = sole_reader(walk->expression, walk->at);
    const Step *step = next == NO_STEP ? NULL : &walk->expression->steps[next];
    return step && step_is_map(step, function) && step->type == type &&
                   step->arguments[0] == walk->at
               ? step
               : NULL;
}

static bool pass(Walk *walk, MapFunction function, Type type) {
    const Step *step = peek(walk, function, type);
    walk->at = step ? (int)(step - walk->expression->steps) : walk->at;
    return step != NULL;
}

static const Step *second_operand(const Walk *walk, MapFunction function, Type type) {
    const Step *step = peek(walk, function, type);
    return step ? &walk->expression->steps[step->arguments[1]] : NULL;
}

// Passes the function if its other operand is a number, and returns that. Else `otherwise`.
static float pass_number(Walk *walk, MapFunction function, float otherwise) {
    const Step *number = second_operand(walk, function, TENON_FLOAT32);
    bool is_number = number && number->kind == STEP_IMMEDIATE && isfinite(number->immediate.real);
    return is_number && pass(walk, function, TENON_FLOAT32) ? (float)number->immediate.real
                                                            : otherwise;
}

// The same for an operand that may vary by column.
static const Step *pass_columns(Walk *walk, MapFunction function, Type type) {
    const Step *other = second_operand(walk, function, type);
    bool fits = other && (other->kind == STEP_IMMEDIATE || other->kind == STEP_LOAD);
    if (fits && other->kind == STEP_LOAD) {
        const Operand *operand = &walk->expression->operands[other->operand];
        Shape varied = view_distinct(&operand->view).shape;
        fits = operand->type == type && shape_count(&varied) == varied.dims[walk->column_axis];
    }
    return fits && pass(walk, function, type) ? other : NULL;
}

static float quantised_within(const Requantising *numbers, float x) {
    float whole = nearbyintf(x / numbers->divisor) + numbers->zero_point;
    return fminf(fmaxf(whole, numbers->low), numbers->high);
}

// QuantizeLinear to a byte. A Relu or a Clip before it only narrows its range.
static bool pass_quantisation(Walk *walk, Requantising *numbers) {
    float low = pass_number(walk, MAP_MAX, -INFINITY);
    float high = pass_number(walk, MAP_MIN, INFINITY);
    numbers->divisor = pass_number(walk, MAP_DIV, 1);
    bool is_rounded = pass(walk, MAP_ROUND, TENON_FLOAT32);
    numbers->zero_point = pass_number(walk, MAP_ADD, 0);
    pass(walk, MAP_ROUND, TENON_FLOAT32);
    numbers->low = pass_number(walk, MAP_MAX, NAN);
    numbers->high = pass_number(walk, MAP_MIN, NAN);
    bool is_signed = numbers->low == INT8_MIN && numbers->high == INT8_MAX;
    if (!is_rounded || numbers->divisor <= 0 ||
        floorf(numbers->zero_point) != numbers->zero_point ||
        !(is_signed || (numbers->low == 0 && numbers->high == UINT8_MAX))) {
        return false;
    }
    low = quantised_within(numbers, low);
    numbers->high = quantised_within(numbers, high);
    numbers->low = low;
    return pass(walk, MAP_CAST, is_signed ? TENON_INT8 : TENON_UINT8);
}

static const Step *pass_lookup(Walk *walk) {
    const Expression *expression = walk->expression;
    int take = sole_reader(expression, sole_reader(expression, sole_reader(expression, walk->at)));
    if (take == NO_STEP || match_lookup(expression, take) != walk->at) {
        return NULL;
    }
    walk->at = take;
    return &expression->steps[take];
}

// The rest gets the bytes as int32, which only a cast takes for the same.
static bool is_only_cast(const Expression *expression, int at) {
    bool is = true;
    for (int later = at + 1; later < expression->step_count && is; later++) {
        const Step *step = &expression->steps[later];
        is = count_reads(step, at) == 0 || step_is_map(step, MAP_CAST);
    }
    return is;
}

static bool match_start(const Kernel *kernel, Walk *walk, Requantiser *found) {
    int results = 0;
    for (int at = 0; at < walk->expression->step_count; at++) {
        bool is_result = walk->expression->steps[at].kind == STEP_RESULT;
        walk->at = is_result ? at : walk->at;
        results += is_result;
    }
    if (kernel->type == TENON_INT32) {
        found->addend = pass_columns(walk, MAP_ADD, TENON_INT32);
        if (!pass(walk, MAP_CAST, TENON_FLOAT32)) {
            return false;
        }
        found->scale = pass_columns(walk, MAP_MUL, TENON_FLOAT32);
    }
    found->bias = pass_columns(walk, MAP_ADD, TENON_FLOAT32);
    if (results != 1 || !pass_quantisation(walk, &found->numbers)) {
        return false;
    }
    found->lookup = pass_lookup(walk);
    return is_only_cast(walk->expression, walk->at);
}

Requantiser *requantiser_match(Job *job, int column_axis) {
    const Expression *whole = &job->kernel->epilogue;
    Walk walk = {whole, column_axis, NO_STEP};
    Requantiser found = {.rest = *whole, .column_axis = column_axis};
    if (!match_start(job->kernel, &walk, &found)) {
        return NULL;
    }
    Requantiser *kept = ARENA_NEW(job->arena, Requantiser, 1);
    found.rest.steps = ARENA_NEW(job->arena, Step, whole->step_count);
    if (!kept || !found.rest.steps) {
        return NULL; // the interpreter can do it all
    }
    memcpy(found.rest.steps, whole->steps, (size_t)whole->step_count * sizeof(Step));
    found.rest.steps[walk.at] =
        (Step){.kind = STEP_RESULT, .type = TENON_INT32, .arguments = {NO_STEP, NO_STEP, NO_STEP}};
    found.is_whole = walk.at == whole->step_count - 1 && type_is_byte(job->kernel->output.type);
    *kept = found;
    job->epilogue.expression = &kept->rest;
    return kept;
}

void requantiser_reserve(Job *job, Requantiser *requantiser, Extent block) {
    requantiser->biases = job_reserve(job, block.columns, sizeof(float));
    requantiser->results = job_reserve(job, block.rows * block.columns, sizeof(int32_t));
}

// ---- Running

// A step's values for the columns of a region. A number is put in `room`.
static Plane columns_of(const Worker *worker, const Requantiser *requantiser, const Step *step,
                        const Region *region, Number *room) {
    if (step->kind == STEP_IMMEDIATE) {
        *room = number_from_scalar(type_class(step->type), step->immediate);
        return uniform_plane(room);
    }
    const Operand *operand = &requantiser->rest.operands[step->operand];
    int64_t stride = operand->view.strides[requantiser->column_axis];
    return elements_plane(&(Elements){operand->type, worker->buffers[operand->buffer],
                                      operand->view.offset + (region->column * stride), 0, stride});
}

static void load_columns(const Job *job, const Worker *worker, const Requantiser *requantiser,
                         const Step *step, const Region *region, float *out) {
    Number room;
    plane_move(job->isa, sizeof *out, dense_plane(out, 0),
               columns_of(worker, requantiser, step, region, &room),
               (Extent){1, region->extent.columns});
}

void requantiser_start(const Job *job, const Worker *worker, const Requantiser *requantiser,
                       const Region *region, uint32_t *start, float *scales) {
    float *biases = scratch_at(worker, requantiser->biases);
    memset(biases, 0, (size_t)round_up(region->extent.columns, job->isa->lanes) * sizeof *biases);
    if (requantiser->scale) {
        load_columns(job, worker, requantiser, requantiser->scale, region, scales);
    }
    if (requantiser->bias) {
        load_columns(job, worker, requantiser, requantiser->bias, region, biases);
    }
    Number room;
    if (requantiser->addend) {
        Plane addends = columns_of(worker, requantiser, requantiser->addend, region, &room);
        for (int64_t at = 0; at < region->extent.columns; at++) {
            start[at] += ((const uint32_t *)addends.data)[at * addends.column_stride];
        }
    }
}

// Where a region's bytes go, if their rows are dense and evenly spaced. Else NULL data.
static Plane find_bytes(const Job *job, const Worker *worker, const Region *region) {
    const FusedExpression *fused = &job->epilogue;
    int view = fused->expression->operand_count;
    int64_t addresses[MAX_LOOP_VIEWS] = {0};
    if (region->extent.columns < job->isa->lanes || nest_stride(&fused->columns, view) != 1 ||
        nest_locate(&fused->rows, region->row, addresses) < region->extent.rows ||
        nest_locate(&fused->columns, region->column, addresses) < region->extent.columns) {
        return (Plane){0};
    }
    const Operand *output = fused->output;
    return elements_plane(&(Elements){output->type, worker->buffers[output->buffer],
                                      output->view.offset + addresses[view],
                                      nest_stride(&fused->rows, view), 1});
}

void requantiser_run(const Job *job, Worker *worker, const Requantiser *requantiser,
                     const Region *region, Plane sums, const float *scales) {
    Requantising how = requantiser->numbers;
    how.extent = region->extent;
    how.sums = sums;
    how.out = requantiser->is_whole ? find_bytes(job, worker, region) : (Plane){0};
    how.as_bytes = how.out.data != NULL;
    if (!how.as_bytes) { // without gaps, the rest of the epilogue sees one long row
        how.out = dense_plane(scratch_at(worker, requantiser->results),
                              max_i64(region->extent.columns, job->isa->lanes));
    }
    how.scales = scales;
    how.biases = scratch_at(worker, requantiser->biases);
    if (requantiser->lookup) {
        how.table = step_table(&requantiser->rest, requantiser->lookup, worker);
    }
    const uint8_t *later = how.as_bytes && job->isa->look_up_bytes ? how.table.entries : NULL;
    how.table.entries = later ? NULL : how.table.entries;
    job->isa->requantise(&how);
    if (later) {
        job->isa->look_up_bytes(how.out, how.extent, later);
    } else if (!how.as_bytes) {
        fused_run(&job->epilogue, worker, region, how.out);
    }
}
