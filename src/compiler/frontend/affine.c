// Evaluates shape arithmetic one element at a time, as functions of the slack.
#include "compiler/frontend/extents.h"

// Numbers stay so small that nothing overflows, whatever the slack.
enum { MOST_STEPS = 2048, MOST_ELEMENTS = 4096, LARGEST_BASE = 1 << 30, LARGEST_SLOPE = 1 << 8 };

typedef struct Reader {
    Segment *segment;
    InputUse use;
    int steps;
} Reader;

static bool element(Reader *reader, Value node, int64_t index, Affine *result);

static bool is_small(Affine number) {
    return number.base >= -LARGEST_BASE && number.base <= LARGEST_BASE &&
           number.slope >= -LARGEST_SLOPE && number.slope <= LARGEST_SLOPE;
}

static int64_t coordinate(const Shape *shape, int64_t index, int axis) {
    return index / shape_product(shape, axis + 1, shape->rank) % shape->dims[axis];
}

// The element of `source` with the coordinates of element `index` of `shape`, but for one axis.
static int64_t index_in(const Node *source, const Shape *shape, int64_t index, int axis,
                        int64_t position) {
    int64_t result = 0;
    for (int at = 0; at < shape->rank; at++) {
        result = result * source->shape.dims[at] +
                 (at == axis ? position : coordinate(shape, index, at));
    }
    return result;
}

static bool of_input(const Reader *reader, Value node, int64_t index, Affine *result) {
    Segment *segment = reader->segment;
    if (node == segment->graph.slack.input) {
        *result = (Affine){0, 1};
        return true;
    }
    if (reader->use == INPUTS_UNUSED || !node->data) {
        return false;
    }
    int64_t gained = scalar_load(node->type, node->data, 0).integer - segment->cache_length;
    bool is_length = segment->graph.slack.follows_cache &&
                     (node->type == TENON_INT32 || node->type == TENON_INT64) &&
                     (reader->use == INPUTS_LENGTHS ||
                      (reader->use == INPUTS_GUESSED && gained >= 0 && gained <= MOST_APPENDED));
    for (int64_t at = 0; at < node->count && is_length; at++) {
        is_length = is_small(fixed(scalar_load(node->type, node->data, at).integer));
    }
    const void *guard =
        segment_guard(segment, node->attributes.input, is_length ? GUARD_SHIFTED : GUARD_EQUAL);
    *result =
        (Affine){guard ? scalar_load(node->type, guard, index).integer : 0, is_length ? -1 : 0};
    return guard != NULL;
}

// The sum of a mask with no padding of its own follows from its length. So that is a plan of its
// own.
static bool of_padded_sum(const Reader *reader, Value sum, Affine *result) {
    Segment *segment = reader->segment;
    Value mask = sum->inputs[0];
    if (mask->primitive == PRIM_MAP && mask->attributes.function == MAP_CAST) {
        mask = mask->inputs[0];
    }
    if (reader->use < INPUTS_GUESSED || mask->primitive != PRIM_INPUT ||
        type_is_float(mask->type) || sum->attributes.rows.reduction != REDUCE_SUM ||
        sum->attributes.rows.axes != mask->padded) {
        return false;
    }
    TensorInfo info = segment_input_info(segment, mask->attributes.input);
    bool is_uniform = info_is_uniform(&info);
    if (!info.data ||
        !segment_guard(segment, mask->attributes.input, is_uniform ? GUARD_UNIFORM : GUARD_MIXED)) {
        return false;
    }
    *result = extent_of(mask, __builtin_ctz(mask->padded));
    return is_uniform && scalar_load(info.type, info.data, 0).integer == 1;
}

static bool combine(Graph *graph, MapFunction function, const Affine *operands, Affine *result) {
    Affine a = operands[0];
    Affine b = operands[1];
    bool are_small = is_small(a) && is_small(b);
    switch (function) {
    case MAP_CAST:
        *result = a;
        return true;
    case MAP_ADD:
    case MAP_SUB:
        b = function == MAP_SUB && are_small ? (Affine){-b.base, -b.slope} : b;
        *result = are_small ? (Affine){a.base + b.base, a.slope + b.slope} : a;
        return are_small;
    case MAP_MUL:
        *result = are_small ? (Affine){a.base * b.base, a.base * b.slope + a.slope * b.base} : a;
        return are_small && (a.slope == 0 || b.slope == 0);
    case MAP_NEG:
        *result = are_small ? (Affine){-a.base, -a.slope} : a;
        return are_small;
    case MAP_DIV:
        *result = fixed(are_small && b.base > 0 ? a.base / b.base : 0);
        return are_small && b.base > 0 && a.slope == 0 && b.slope == 0;
    case MAP_MIN:
    case MAP_MAX:
        *result = affine_less(graph, a, b) == (function == MAP_MIN) ? a : b;
        return true;
    case MAP_EQUAL:
        *result = fixed(affine_equal(graph, a, b));
        return true;
    case MAP_LESS:
    case MAP_LESS_EQUAL:
        *result =
            fixed(function == MAP_LESS ? affine_less(graph, a, b) : !affine_less(graph, b, a));
        return true;
    case MAP_WHERE:
        *result = a.base ? b : operands[2];
        return true;
    default:
        return false;
    }
}

static bool of_map(Reader *reader, Value node, int64_t index, Affine *result) {
    Affine operands[3] = {{0}};
    for (int at = 0; at < node->input_count; at++) {
        if (!element(reader, node->inputs[at], index, &operands[at])) {
            return false;
        }
    }
    if (!combine(node->graph, node->attributes.function, operands, result)) {
        return false;
    }
    if (node->type == TENON_BOOL) {
        *result = fixed(!affine_equal(node->graph, *result, fixed(0)));
    }
    return is_small(*result) || (node->type == TENON_INT64 && result->slope == 0);
}

static bool of_view(Reader *reader, Value node, int64_t index, Affine *result) {
    const View *view = &node->attributes.view;
    int64_t source = view->offset;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        source += coordinate(&view->shape, index, axis) * view->strides[axis];
    }
    return element(reader, node->inputs[0], source, result);
}

static bool of_concat(Reader *reader, Value node, int64_t index, Affine *result) {
    int axis = node->attributes.axis;
    int64_t position = coordinate(&node->shape, index, axis);
    Value *part = node->inputs;
    for (; position >= dim(*part, axis); part++) {
        position -= dim(*part, axis);
    }
    return element(reader, *part, index_in(*part, &node->shape, index, axis, position), result);
}

static bool of_reduction(Reader *reader, Value node, int64_t index, Affine *result) {
    static const MapFunction functions[] = {[REDUCE_SUM] = MAP_ADD,
                                            [REDUCE_PRODUCT] = MAP_MUL,
                                            [REDUCE_MIN] = MAP_MIN,
                                            [REDUCE_MAX] = MAP_MAX};
    const Rows *rows = &node->attributes.rows;
    Value source = node->inputs[0];
    if (node->spans_padding) {
        return of_padded_sum(reader, node, result);
    }
    bool is_known =
        node->count == 1 && rows->reduction <= REDUCE_MAX && element(reader, source, index, result);
    for (int64_t at = 1; at < source->count && is_known; at++) {
        Affine operands[3] = {*result};
        is_known = element(reader, source, at, &operands[1]) &&
                   combine(node->graph, functions[rows->reduction], operands, result) &&
                   is_small(*result);
    }
    return is_known;
}

static bool element(Reader *reader, Value node, int64_t index, Affine *result) {
    bool is_integer =
        node->type == TENON_INT64 || node->type == TENON_INT32 || node->type == TENON_BOOL;
    if (!is_integer || node->padded || node->count > MOST_ELEMENTS ||
        ++reader->steps > MOST_STEPS) {
        return false;
    }
    if (node->is_constant && node->primitive != PRIM_VIEW) {
        bool is_known = evaluate_in_place(&reader->segment->evaluator, node) == TENON_OK;
        *result = fixed(is_known ? scalar_load(node->type, node->data, index).integer : 0);
        return is_known;
    }
    switch (node->primitive) {
    case PRIM_INPUT:
        return of_input(reader, node, index, result);
    case PRIM_COPY:
        return element(reader, node->inputs[0], index, result);
    case PRIM_VIEW:
        return of_view(reader, node, index, result);
    case PRIM_MAP:
        return of_map(reader, node, index, result);
    case PRIM_CONCAT:
        return of_concat(reader, node, index, result);
    case PRIM_REDUCE:
        return of_reduction(reader, node, index, result);
    default:
        return false;
    }
}

bool read_affine(Segment *segment, Value value, InputUse use, Affine *elements) {
    Reader reader = {segment, use, 0};
    bool is_known = segment->graph.slack.input && !value->padded;
    for (int64_t at = 0; at < value->count && is_known; at++) {
        is_known = element(&reader, value, at, &elements[at]);
    }
    return is_known;
}

Value simplify_affine(Segment *segment, Value value, InputUse use) {
    Affine elements[SMALL_VALUE];
    return value->count <= SMALL_VALUE && read_affine(segment, value, use, elements)
               ? affine_tensor(&segment->graph, value->type, value->shape, elements)
               : NULL;
}
