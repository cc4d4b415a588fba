// The nodes that a run does itself, between segments: the turns of a loop.
#include "runtime/run.h"

// A loop that needs no read-back would never pend. So it pauses after this many turns: a poll then
// returns, and the devices catch up, which bounds their queues and staging buffers.
enum { TURNS_PER_PAUSE = 32 };

static Tensor **slot_of(const Run *run, int value) {
    return &run->values[value];
}

// A body may declare the turn as a list of one number.
static Status set_turn(Run *run, int value, int64_t turn) {
    const OnnxType *declared = run->session->model.flat.values.items[value].type;
    Tensor *tensor = NULL;
    TRY(tensor_new(NULL, TENON_INT64, &(Shape){declared && declared->shape.rank == 1, {1}},
                   &tensor));
    scalar_store(TENON_INT64, tensor->memory, 0, (Scalar){.integer = turn});
    run_set_value(run, value, tensor);
    return TENON_OK;
}

static int64_t number_in(const Run *run, int value) {
    const Tensor *tensor = *slot_of(run, value);
    return scalar_load(tensor->type, tensor->memory, 0).integer;
}

static Status enter(Run *run, const OnnxNode *node) {
    for (int index = 1; index < node->output_count; index++) {
        Tensor *sequence = NULL;
        TRY(tensor_container(TENON_SEQUENCE, TENON_UNDEFINED, &sequence));
        run_set_value(run, node->outputs[index], sequence);
    }
    return set_turn(run, node->outputs[0], 0);
}

// A number that a device has is replaced by its copy on the host, which is there after the wait.
static Status test(Run *run, const OnnxNode *node, bool *is_over) {
    Status result = TENON_OK;
    for (int index = 1; index < node->input_count; index++) {
        Tensor **slot = slot_of(run, node->inputs[index]);
        if ((*slot)->kind != TENON_TENSOR || shape_count(&(*slot)->shape) != 1 ||
            type_is_float((*slot)->type)) {
            return fail(TENON_ERROR_MODEL,
                        "its trip count and its condition must each be one integer or bool");
        }
        if ((*slot)->context) {
            Held held = {*slot, NULL};
            Tensor *fetched = NULL;
            result = run_fetch(run, &held, ON_HOST, &fetched);
            *slot = held.moved ? held.moved : held.tensor;
            // The device's tensor stays with the run until its download is over.
            if (held.moved && !LIST_PUSH(&run->arena, &run->registers, (Held){held.tensor, NULL})) {
                tensor_release(held.tensor);
                return fail_memory();
            }
            TRY(result == TENON_PENDING ? TENON_OK : result);
        }
    }
    TRY(result);
    run_drop_segment(run);
    *is_over = number_in(run, node->inputs[0]) >= number_in(run, node->inputs[1]) ||
               !number_in(run, node->inputs[2]);
    return *is_over ? TENON_OK : budget_check_turns(&run->session->budget, ++run->turns);
}

static Status next(Run *run, const OnnxNode *node) {
    int count = node->input_count / 2;
    for (int index = 1; index <= count; index++) {
        TRY(run_append(run, node->inputs[index], *slot_of(run, node->inputs[index + count])));
    }
    return set_turn(run, node->inputs[0], number_in(run, node->inputs[0]) + 1);
}

Status run_loop_step(Run *run) {
    const FlatGraph *flat = &run->session->model.flat;
    int place = run->position.node;
    const FlatNode *node = &flat->nodes.items[place];
    bool jumps = node->action == ACTION_NEXT;
    Status status = node->action == ACTION_ENTER  ? enter(run, node->onnx)
                    : node->action == ACTION_TEST ? test(run, node->onnx, &jumps)
                                                  : next(run, node->onnx);
    if (status == TENON_OK) {
        run->position.node = jumps ? node->target : place + 1;
    } else if (status != TENON_PENDING) {
        flat_graph_blame(flat, place);
    }
    if (status == TENON_OK && node->action == ACTION_NEXT && run->turns % TURNS_PER_PAUSE == 0) {
        run_mark_awaited(run);
        return TENON_PENDING;
    }
    return status;
}
