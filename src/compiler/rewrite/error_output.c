// Turns a graph's checks into one more output, for a provider that has no error word.
#include "compiler/rewrite/rewrite.h"
#include "ir/build.h"

static Value is_out_of_range(const Node *take, Value index, int64_t size) {
    Value lowest = scalar_like(index, take->attributes.take.counts_back ? (double)-size : 0);
    return either(less(index, lowest), less_equal(scalar_like(index, (double)size), index));
}

// The error code if any element is true, else 0.
static Value code_if_any(Value is_bad, int32_t code) {
    is_bad = node_base(is_bad)->primitive == PRIM_MAP ? node_base(is_bad) : is_bad;
    Value codes =
        where(is_bad, scalar(is_bad->graph, TENON_INT32, 1), scalar(is_bad->graph, TENON_INT32, 0));
    Value any = reduce(reshape(codes, SHAPE(codes->count)), axis_bit(0), REDUCE_MAX);
    return mul(any, scalar_like(any, code));
}

static Value either_code(Value earlier, Value later) {
    return earlier ? where(cast(earlier, TENON_BOOL), earlier, later) : later;
}

// NULL for a node that checks nothing.
static Value code_of(Value node) {
    if (node->primitive == PRIM_CHECK) {
        return code_if_any(unary(MAP_NOT, node->inputs[1]),
                           error_code(node->origin, node->attributes.fault));
    }
    Value code = NULL;
    for (int axis = 0, next = 1; node_checks(node) && next < node->input_count; axis++) {
        if (node->attributes.take.from[axis] == TAKE_INDEXED) {
            Value is_bad = is_out_of_range(node, node->inputs[next++], dim(node->inputs[0], axis));
            code = either_code(code, code_if_any(is_bad, error_code(node->origin, FAULT_INDEX)));
        }
    }
    return code;
}

static Status check_constant(Evaluator *evaluator, Value code) {
    TRY(evaluate_in_place(evaluator, code));
    int32_t number = (int32_t)scalar_load(TENON_INT32, code->data, 0).integer;
    if (number == 0) {
        return TENON_OK;
    }
    Status status = fail_fault(number);
    code->graph->blame(code->graph->blame_user, error_code_origin(number), 0);
    return status;
}

Status gather_error_output(Graph *graph, Evaluator *evaluator, const Values *roots, Value *output) {
    Values sorted = {0};
    *output = NULL;
    TRY(graph_sort(graph, roots->items, roots->count, NULL, NULL, &sorted));
    for (int at = 0; at < sorted.count; at++) {
        Value node = sorted.items[at];
        graph->origin = node->origin;
        Value code = code_of(node);
        TRY(graph->status);
        if (code && code->is_constant) {
            TRY(check_constant(evaluator, code));
        } else if (code) {
            *output = either_code(*output, code);
        }
        if (node->primitive == PRIM_CHECK) {
            graph_replace(node, node->inputs[0]);
        }
    }
    return graph->status;
}
