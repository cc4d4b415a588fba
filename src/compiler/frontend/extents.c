// Chooses what is padded and by how much, and checks that no padding leaves the run.
#include "compiler/frontend/extents.h"

// A plan serves an eighth more than its least size, since more would waste work on padding. But it
// serves at least so many lengths of a KV cache, or so many counts.
enum { SHARE_OF_SIZE = 8, LEAST_LENGTHS = 256, LEAST_COUNTS = 4 };

static int64_t sizes_served(int64_t size, int64_t least) {
    while (2 * least * SHARE_OF_SIZE <= size) {
        least *= 2;
    }
    return least;
}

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

bool is_at_count(const Compiler *compiler, const Position *position) {
    const Target *target = &compiler->target;
    const FlatNode *node =
        position_count(position) > 1 ? &compiler->flat->nodes.items[position->node] : NULL;
    return node && lowering_reads_a_count(node->lower) && !node->is_in_loop && !target->delegate &&
           target->devices[0]->provider->kernel_compiler;
}

static void add_slack(Segment *segment, Slack slack) {
    Plan *plan = segment->plan;
    Register input = {.type = TENON_INT32, .value = NO_VALUE, .last_stage = -1, .result = NO_VALUE};
    if (!LIST_PUSH(&plan->arena, &plan->registers, input)) {
        graph_fail_memory(&segment->graph);
        return;
    }
    slack.input = graph_input(&segment->graph, plan->input_count++, input.type, &input.shape);
    segment->graph.slack = slack;
}

void extents_begin(Segment *segment) {
    int64_t count = position_count(segment->position);
    if (count > 0) {
        int64_t step = sizes_served(count, LEAST_COUNTS);
        segment->plan->extents.padded_count = round_up(count, step);
        add_slack(segment, (Slack){.now = round_up(count, step) - count, .most = step});
        return;
    }
    TensorInfo cache = {0};
    int value = find_cache(segment->compiler, segment->position, &cache);
    int64_t length = segment->cache_length = cache.shape.dims[cache.pitch.axis];
    int64_t step = sizes_served(length, LEAST_LENGTHS);
    int64_t room = min_i64(round_up(length + MOST_APPENDED, step), cache.pitch.capacity);
    if (length + MOST_APPENDED > room) {
        graph_fail(&segment->graph, TENON_ERROR_UNSUPPORTED,
                   "the KV cache is about to be enlarged");
        return;
    }
    add_slack(segment,
              (Slack){.follows_cache = true, .now = room - MOST_APPENDED - length, .most = step});
    segment_value(segment, value);
}

void extents_pad_input(const Segment *segment, Register *input, Axes free_axes, bool is_on_host) {
    int axis = input->pitch.capacity ? input->pitch.axis : input->shape.rank - 1;
    int64_t gained = axis < 0 ? 0 : input->shape.dims[axis] - segment->cache_length;
    bool is_mask = is_on_host && gained > 0 && gained <= MOST_APPENDED &&
                   (free_axes & axis_bit(axis)) && type_bits(input->type) >= 8;
    if (segment->graph.slack.follows_cache && (input->pitch.capacity || is_mask)) {
        input->padded = axis_bit(axis);
        input->shape.dims[axis] += segment->graph.slack.now;
    }
}

static bool has_fixed_size(const Node *node, int64_t size) {
    bool has = false;
    for (int axis = 0; node && axis < node->shape.rank && !has; axis++) {
        has = !(node->padded & axis_bit(axis)) && node->shape.dims[axis] == size;
    }
    return has;
}

// Whether one input has a fixed size that equals another's padded one. The two may then broadcast
// in the plan, and not in a run.
static bool has_ambiguous_size(const Value *inputs, int count) {
    for (int at = 0; at < count; at++) {
        for (Axes left = inputs[at] ? inputs[at]->padded & ~PADDING_LOST : 0; left;
             left &= left - 1) {
            int64_t size = dim(inputs[at], __builtin_ctz(left));
            for (int other = 0; other < count; other++) {
                if (other != at && has_fixed_size(inputs[other], size)) {
                    return true;
                }
            }
        }
    }
    return false;
}

bool can_take_padding(const FlatNode *node, const Value *inputs) {
    int count = node->onnx->input_count;
    for (int at = lowering_unmerges(node->lower); at < count; at++) {
        if (inputs[at] && (inputs[at]->padded & PADDING_LOST)) {
            return false;
        }
    }
    return (node->is_step || lowering_follows_extents(node->lower)) &&
           !has_ambiguous_size(inputs, count);
}

// Padding at the very end of a tensor's memory leaves no gaps.
static bool ends_in_padding(const Node *node) {
    int axis = __builtin_ctz(node->padded);
    return node->padded == axis_bit(axis) && shape_product(&node->shape, 0, axis) == 1 &&
           type_bits(node->type) >= 8;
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
        if (!node_is_tensor(node) || (node->padded & PADDING_LOST) ||
            (node->padded &&
             !(slack->follows_cache ? is_like_a_cache(plan, node) : ends_in_padding(node)))) {
            return fail(TENON_ERROR_UNSUPPORTED, "output %d is a sequence, or would have gaps",
                        index);
        }
    }
    plan->extents.least_slack = slack->least;
    plan->extents.most_slack = slack->most;
    return slack->now <= slack->most ? segment->graph.status
                                     : fail(TENON_ERROR_UNSUPPORTED, "a padded axis is too short");
}
