// Builders of the primitives that move data.
#include "ir/check.h"
#include "ir/extent.h"

Value copy(Value x) {
    return graph_node(x->graph, PRIM_COPY, x->type, &x->shape, &x, 1, NULL);
}

Value contiguous(Value x) {
    Value whole = unreshaped(x);
    bool is_row_major = whole->primitive == PRIM_INPUT || whole->primitive == PRIM_CONSTANT ||
                        whole->primitive == PRIM_COPY;
    return is_row_major ? x : copy(x);
}

static bool fits_beside(Value first, Value part, int axis) {
    Shape shape = part->shape;
    shape.dims[axis] = dim(first, axis);
    if (!shape_equal(&shape, &first->shape)) {
        graph_fail(first->graph, TENON_ERROR_MODEL, "cannot join %s and %s along axis %d",
                   shape_text(&first->shape).text, shape_text(&part->shape).text, axis);
    }
    return check_same_type(first, part);
}

Value concat(const Value *parts, int count, int axis) {
    Graph *graph = parts[0]->graph;
    Value *filled_parts = graph_allocate(graph, count, sizeof(Value));
    if (!filled_parts || !check_axis(parts[0], axis)) {
        return &graph->invalid;
    }
    Shape shape = parts[0]->shape;
    int filled_count = 0;
    shape.dims[axis] = 0;
    for (int index = 0; index < count; index++) {
        if (!fits_beside(parts[0], parts[index], axis) || !check_shape(graph, &shape)) {
            return &graph->invalid;
        }
        shape.dims[axis] += dim(parts[index], axis);
        if (parts[index]->count > 0) {
            filled_parts[filled_count++] = parts[index];
        }
    }
    bool starts_cache = count > 1 && parts[0]->count == 0 && parts[0]->free_axes & axis_bit(axis);
    if (filled_count == 1 && !starts_cache) {
        return filled_parts[0];
    }
    if (graph->slack.follows_cache && filled_count == 2 &&
        filled_parts[0]->padded == axis_bit(axis) && dim(filled_parts[1], axis) <= MOST_APPENDED) {
        return graph_node(graph, PRIM_APPEND, parts[0]->type, &shape,
                          (Value[]){filled_parts[0], filled_parts[1], graph->slack.input}, 3,
                          &(Attributes){.axis = axis});
    }
    return graph_node(graph, PRIM_CONCAT, parts[0]->type, &shape, filled_parts, filled_count,
                      &(Attributes){.axis = axis});
}

Value take(Value x, Shape shape, Take how, const Value *indices) {
    Graph *graph = x->graph;
    Value inputs[1 + MAX_RANK] = {x};
    int count = 1;
    if (!check_shape(graph, &shape)) {
        return &graph->invalid;
    }
    for (int axis = 0; axis < MAX_RANK; axis++) {
        int from = (int)how.from[axis];
        if (axis >= rank_of(x)) {
            how.from[axis] = 0;
        } else if (from == TAKE_INDEXED) {
            Value index = indices[count - 1];
            if (index->type != TENON_INT32 && index->type != TENON_INT64) {
                return graph_fail(graph, TENON_ERROR_MODEL,
                                  "indices must be int32 or int64, not %s", type_name(index->type));
            }
            if (how.is_checked && index->padded) {
                index = padding_filled(index, index->padded, scalar_like(index, 0));
            }
            inputs[count++] = expand(index, shape);
        } else if (from < 0 || from >= shape.rank || shape.dims[from] > dim(x, axis)) {
            return graph_fail(graph, TENON_ERROR_MODEL, "a result of shape %s reads outside %s",
                              shape_text(&shape).text, shape_text(&x->shape).text);
        }
    }
    if (x->count == 0 && shape_count(&shape) > 0) {
        return graph_fail(graph, TENON_ERROR_MODEL, "it indexes into an empty tensor");
    }
    return graph_node(graph, PRIM_TAKE, x->type, &shape, inputs, count, &(Attributes){.take = how});
}

static Value gather_as(Value x, int axis, Value indices, Take how) {
    Shape shape = {.rank = rank_of(x) - 1 + rank_of(indices)};
    if (!check_axis(x, axis) || (shape.rank > MAX_RANK && !check_shape(x->graph, &shape))) {
        return &x->graph->invalid;
    }
    Shape spread = shape;
    for (int at = 0; at < rank_of(x); at++) {
        int target = at < axis ? at : at + rank_of(indices) - 1;
        how.from[at] = (int8_t)(at == axis ? TAKE_INDEXED : target);
        if (at != axis) {
            shape.dims[target] = dim(x, at);
            spread.dims[target] = 1;
        }
    }
    for (int at = 0; at < rank_of(indices); at++) {
        shape.dims[axis + at] = dim(indices, at);
        spread.dims[axis + at] = dim(indices, at);
    }
    return take(x, shape, how, (Value[]){reshape(indices, spread)});
}

Value gather(Value x, int axis, Value indices, bool is_checked) {
    return gather_as(x, axis, indices, (Take){.is_checked = is_checked, .counts_back = is_checked});
}

Value lookup(Value x, int axis, Value indices) {
    return gather_as(x, axis, indices, (Take){.is_checked = true});
}

// What is left of x after the negative amounts.
static Value crop(Value x, const int64_t *before, const int64_t *after) {
    for (int axis = 0; axis < rank_of(x); axis++) {
        int64_t start = min_i64(max_i64(-before[axis], 0), dim(x, axis));
        int64_t end = max_i64(dim(x, axis) + min_i64(after[axis], 0), start);
        x = slice(x, axis, start, end - start);
    }
    return x;
}

// Pads as many axes as one take can index to their sizes in `target`.
static Value grow(Value x, const Shape *target, const int64_t *before, Value fill) {
    Shape shape = x->shape;
    Take how = {0};
    Value indices[MAX_INDEXED] = {0};
    Value is_inside = NULL;
    int count = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool grows = target->dims[axis] != dim(x, axis) && count < MAX_INDEXED;
        how.from[axis] = (int8_t)(grows ? TAKE_INDEXED : axis);
        if (grows) {
            shape.dims[axis] = target->dims[axis];
            Value position = iota_along(x->graph, shape.rank, axis, shape.dims[axis]);
            Value index = sub(position, scalar_like(position, (double)max_i64(before[axis], 0)));
            Value fits = both(less_equal(scalar_like(index, 0), index),
                              less(index, scalar_like(index, (double)dim(x, axis))));
            is_inside = is_inside ? both(is_inside, fits) : fits;
            indices[count++] = index;
        }
    }
    return is_inside ? where(is_inside, take(x, shape, how, indices), fill) : x;
}

Value pad(Value x, const int64_t *before, const int64_t *after, Value fill) {
    Graph *graph = x->graph;
    Shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (max_i64(before[axis], after[axis]) > INT32_MAX ||
            min_i64(before[axis], after[axis]) < INT32_MIN) {
            return graph_fail(graph, TENON_ERROR_MODEL, "its padding is too large");
        }
        shape.dims[axis] += before[axis] + after[axis];
    }
    x = crop(x, before, after);
    fill = reshape(fill, (Shape){0});
    if (!check_same_type(x, fill) || x->count == 0) {
        return expand(fill, shape);
    }
    while (!shape_equal(&x->shape, &shape) && graph->status == TENON_OK) {
        x = grow(x, &shape, before, fill);
    }
    return x;
}

Value pad_axis(Value x, int axis, int64_t before, int64_t after) {
    int64_t befores[MAX_RANK] = {0};
    int64_t afters[MAX_RANK] = {0};
    if (!check_axis(x, axis)) {
        return &x->graph->invalid;
    }
    befores[axis] = before;
    afters[axis] = after;
    return pad(x, befores, afters, scalar_like(x, 0));
}

Value scatter(Value data, Value indices, Value updates, Reduction reduction) {
    bool fits = rank_of(data) == 3 && rank_of(updates) == 3 && indices->type == TENON_INT32 &&
                dim(data, 0) == dim(updates, 0) && dim(data, 2) == dim(updates, 2);
    if (!check_same_type(data, updates) || !fits) {
        return graph_fail(data->graph, TENON_ERROR_MODEL, "updates of shape %s do not fit %s",
                          shape_text(&updates->shape).text, shape_text(&data->shape).text);
    }
    if (updates->count == 0) {
        return data;
    }
    indices = expand(indices, updates->shape);
    if (indices->padded || updates->padded) {
        indices =
            padding_filled(indices, indices->padded | updates->padded, scalar_like(indices, -1));
    }
    Value inputs[] = {data, indices, updates};
    return graph_node(data->graph, PRIM_SCATTER, data->type, &data->shape, inputs, 3,
                      &(Attributes){.scatter = {reduction}});
}
