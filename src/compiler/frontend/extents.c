// Chooses which of a decoder's inputs are padded, and by how much.
#include "compiler/frontend/extents.h"

// A plan serves this many lengths, or an eighth of a long cache's. More would waste work on
// padding.
enum { LEAST_LENGTHS = 256, SHARE_OF_LENGTH = 8 };

// The first input with spare capacity, or NO_VALUE.
static int find_cache(const Compiler *compiler, const Position *position, TensorInfo *info) {
    const OnnxGraph *graph = &compiler->flat->model->graph;
    bool is_at_start = position->grows && position->node == 0 && position->read_backs.count == 0;
    for (int index = 0; index < graph->input_count && is_at_start; index++) {
        if (position->describe(position->values, graph->inputs[index], 0, info) &&
            info->pitch.capacity) {
            return graph->inputs[index];
        }
    }
    return NO_VALUE;
}

int64_t cache_length(const Compiler *compiler, const Position *position) {
    TensorInfo info;
    return find_cache(compiler, position, &info) == NO_VALUE ? 0 : info.shape.dims[info.pitch.axis];
}

void extents_begin(Segment *segment) {
    Graph *graph = &segment->graph;
    Plan *plan = segment->plan;
    TensorInfo cache = {0};
    int value = find_cache(segment->compiler, segment->position, &cache);
    int64_t length = segment->cache_length = cache.shape.dims[cache.pitch.axis];
    int64_t step = LEAST_LENGTHS;
    while (2 * step * SHARE_OF_LENGTH <= length) {
        step *= 2;
    }
    int64_t room = min_i64(round_up(length + MOST_APPENDED, step), cache.pitch.capacity);
    Register slack = {.type = TENON_INT32, .value = NO_VALUE, .last_stage = -1, .result = NO_VALUE};
    if (length + MOST_APPENDED > room) {
        graph_fail(graph, TENON_ERROR_UNSUPPORTED, "the KV cache is about to be enlarged");
    } else if (!LIST_PUSH(&plan->arena, &plan->registers, slack)) {
        graph_fail(graph, TENON_ERROR_MEMORY, "out of memory");
    } else {
        graph->slack =
            (Slack){.input = graph_input(graph, plan->input_count++, slack.type, &slack.shape),
                    .now = room - MOST_APPENDED - length,
                    .most = step};
        segment_value(segment, value);
    }
}

void extents_pad_input(const Segment *segment, Register *input, Axes free_axes, bool is_on_host) {
    int axis = input->pitch.capacity ? input->pitch.axis : input->shape.rank - 1;
    int64_t gained = axis < 0 ? 0 : input->shape.dims[axis] - segment->cache_length;
    bool is_mask = is_on_host && gained > 0 && gained <= MOST_APPENDED &&
                   (free_axes & axis_bit(axis)) && type_bits(input->type) >= 8;
    if (segment->graph.slack.input && (input->pitch.capacity || is_mask)) {
        input->padded = axis_bit(axis);
        input->shape.dims[axis] += segment->graph.slack.now;
    }
}

// Only a KV cache may leave the run with gaps.
static bool is_like_a_cache(const Plan *plan, const Node *node) {
    bool is_like = false;
    for (int index = 0; index < plan->input_count && !is_like; index++) {
        const Register *input = &plan->registers.items[index];
        Shape shape = node->shape;
        shape.dims[input->pitch.axis] = input->shape.dims[input->pitch.axis];
        is_like = input->pitch.capacity && input->padded == node->padded &&
                  input->type == node->type && shape_equal(&shape, &input->shape);
    }
    return is_like;
}

Status extents_end(Segment *segment) {
    const FlatGraph *flat = segment->compiler->flat;
    const Slack *slack = &segment->graph.slack;
    Plan *plan = segment->plan;
    if (plan->end != flat->nodes.count) {
        return fail(TENON_ERROR_UNSUPPORTED, "it has a loop, or needs a read-back midway");
    }
    for (int index = 0; index < flat->result_count; index++) {
        Value node = segment_value(segment, flat->results[index]);
        if (!node_is_tensor(node) || (node->padded && !is_like_a_cache(plan, node))) {
            return fail(TENON_ERROR_UNSUPPORTED,
                        "output %d is a sequence, or grows but is no KV cache", index);
        }
    }
    plan->extents.least_slack = slack->least;
    plan->extents.most_slack = slack->most;
    return slack->now <= slack->most ? segment->graph.status
                                     : fail(TENON_ERROR_UNSUPPORTED, "a padded axis is too short");
}
