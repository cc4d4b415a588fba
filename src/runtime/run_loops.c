// The steps of a loop that a run does itself: it counts the iterations, and gathers the scan
// outputs.
#include <string.h>

#include "runtime/run.h"

// A loop that needs no read-back would never pend. So it pauses after this many iterations: a poll
// then returns, and the devices catch up, which bounds their queues and staging buffers.
enum { ITERATIONS_PER_PAUSE = 32 };

// ---- Scan outputs. Their items are copied into chunks (ops/tensor/control.h), each twice as large
// as the one before. So there are few, and nothing is copied again as they grow.

enum { LEAST_CHUNK_BYTES = 4 << 10, MOST_CHUNK_BYTES = 4 << 20 };

static bool can_be_copied(const Tensor *item) {
    return !item->pitch.capacity &&
           (!item->context || (item->block && item->context->provider->stream->copy));
}

// The chunk that has room for the item, or NULL if the item is to be kept as it is. `remaining`
// counts the items that may still come, with this one.
static Status find_chunk(Run *run, Tensor *members, const Tensor *item, int64_t remaining,
                         Tensor **chunk) {
    Tensor *last = members->items.count ? members->items.items[members->items.count - 1] : NULL;
    *chunk = NULL;
    if (!last || !can_be_copied(item)) {
        return TENON_OK;
    }
    if (last->spare_rows > 0 && last->context == item->context) {
        *chunk = last;
        return TENON_OK;
    }
    int64_t length = chunk_row_length(item->type, shape_count(&item->shape));
    int64_t row_bytes = (int64_t)type_bytes(item->type, length);
    int64_t bytes =
        min_i64(max_i64(2 * (int64_t)tensor_bytes(last), LEAST_CHUNK_BYTES), MOST_CHUNK_BYTES);
    int64_t rows = min_i64(bytes / row_bytes, remaining);
    if (rows < 2) {
        return TENON_OK;
    }
    TRY(run_new_tensor(run, item->pool, item->type, &SHAPE(rows, length), chunk));
    (*chunk)->spare_rows = rows;
    (*chunk)->shape.dims[0] = 0;
    Status status = tensor_append(members, *chunk);
    tensor_release(*chunk);
    return status;
}

static Status stack_item(Run *run, Tensor *members, Tensor *item, int64_t remaining) {
    const Tensor *first = members->items.count ? members->items.items[0] : item;
    if (item->type != first->type || !shape_equal(&item->shape, &first->shape)) {
        return fail(TENON_ERROR_MODEL, "a scan output is %s %s, but was %s %s at first",
                    type_name(item->type), shape_text(&item->shape).text, type_name(first->type),
                    shape_text(&first->shape).text);
    }
    Tensor *chunk = NULL;
    TRY(find_chunk(run, members, item, remaining, &chunk));
    if (!chunk) {
        return tensor_append(members, item);
    }
    size_t offset = tensor_bytes(chunk);
    chunk->shape.dims[0]++;
    chunk->spare_rows--;
    if (!chunk->context) {
        memcpy((char *)chunk->memory + offset, item->memory, tensor_bytes(item));
        return TENON_OK;
    }
    Lane *lane = NULL;
    TRY(run_lane(run, chunk->context, &lane));
    return chunk->context->provider->stream->copy(lane->stream, chunk->memory, offset, item->memory,
                                                  tensor_bytes(chunk) - offset);
}

// ---- Steps

static Status enter(Run *run, const OnnxNode *node) {
    for (int index = 1; index < node->output_count; index++) {
        Tensor *sequence = NULL;
        TRY(tensor_container(TENON_SEQUENCE, TENON_UNDEFINED, &sequence));
        run_charge(run, sequence);
        run_set_value(run, node->outputs[index], sequence);
    }
    return run_set_number(run, node->outputs[0], 0);
}

// The node's first `count` inputs. All their downloads begin before it pends, and so share one
// wait.
enum { ITERATION, LIMIT, CONDITION, NUMBERS };
static Status read_numbers(Run *run, const OnnxNode *node, int count, int64_t *numbers) {
    static const char *const names[NUMBERS] = {"iteration", "trip count", "condition"};
    Status result = TENON_OK;
    for (int index = 0; index < count; index++) {
        Status status = run_number(run, node->inputs[index], names[index], &numbers[index]);
        TRY(status == TENON_PENDING ? TENON_OK : status);
        result = status == TENON_PENDING ? status : result;
    }
    return result;
}

static Status test(Run *run, const OnnxNode *node, bool *is_over) {
    int64_t numbers[NUMBERS] = {0};
    TRY(read_numbers(run, node, NUMBERS, numbers));
    *is_over = numbers[ITERATION] >= numbers[LIMIT] || !numbers[CONDITION];
    return *is_over ? TENON_OK : budget_check_iterations(&run->session->budget, ++run->iterations);
}

static Status next(Run *run, const OnnxNode *node, bool keeps_sequences) {
    int64_t numbers[NUMBERS] = {0};
    TRY(read_numbers(run, node, LIMIT + 1, numbers));
    const int *sequences = node->inputs + LIMIT + 1;
    int count = (node->input_count - LIMIT - 1) / 2;
    for (int index = 0; index < count; index++) {
        Tensor *members = run->values[sequences[index]];
        Tensor *item = run->values[sequences[count + index]];
        TRY(keeps_sequences || item->kind != TENON_TENSOR
                ? tensor_append(members, item)
                : stack_item(run, members, item, numbers[LIMIT] - numbers[ITERATION]));
        run_set_value(run, sequences[count + index], NULL);
    }
    return run_set_number(run, node->inputs[ITERATION], numbers[ITERATION] + 1);
}

static Status act(Run *run, const FlatNode *node, bool *jumps) {
    switch (node->action) {
    case ACTION_ENTER:
        return enter(run, node->onnx);
    case ACTION_TEST:
        return test(run, node->onnx, jumps);
    case ACTION_NEXT:
        *jumps = true;
        return next(run, node->onnx, node->variant);
    case ACTION_HOST:
        return run_host_operator(run, node);
    default:
        return run_sequence_action(run, node);
    }
}

Status run_action(Run *run) {
    const FlatGraph *flat = &run->session->model.flat;
    int place = run->position.node;
    const FlatNode *node = &flat->nodes.items[place];
    bool jumps = false;
    Status status = node->is_used ? act(run, node, &jumps) : TENON_OK;
    if (status != TENON_OK) {
        flat_graph_blame(flat, status == TENON_PENDING ? NO_NODE : place);
        return status;
    }
    run_drop_segment(run);
    run->position.node = jumps ? node->target : place + 1;
    if (jumps && node->action == ACTION_NEXT && run->iterations % ITERATIONS_PER_PAUSE == 0) {
        run_mark_awaited(run);
        return TENON_PENDING;
    }
    return TENON_OK;
}
