// Runs the operators that only the host can, between two segments; see ops/host.h.
#include "runtime/run.h"

typedef struct Call {
    HostOp op; // first, so that its address is the call's
    Run *run;
} Call;

static Status make_output(HostOp *op, int index, Type type, Shape shape, void **data) {
    Run *run = ((Call *)op)->run;
    Tensor *tensor = NULL;
    if (!shape_is_valid(&shape)) {
        return fail(TENON_ERROR_MODEL, "the shape %s is too large", shape_text(&shape).text);
    }
    TRY(run_new_tensor(run, NULL, type, &shape, &tensor));
    *data = memset(tensor->memory, 0, tensor_bytes(tensor));
    // An output that the node leaves out goes with the registers.
    if (index < op->node->output_count && op->node->outputs[index] != NO_VALUE) {
        run_set_value(run, op->node->outputs[index], tensor);
    } else if (!LIST_PUSH(&run->arena, &run->registers, (Held){tensor, NULL})) {
        tensor_release(tensor);
        return fail_memory();
    }
    return TENON_OK;
}

static HostTensor host_tensor(const Tensor *tensor) {
    return (HostTensor){tensor->type, tensor->shape, tensor->memory, NULL};
}

static Status describe_input(const Tensor *tensor, int index, Arena *arena, HostTensor *input) {
    if (!tensor || (tensor->kind != TENON_TENSOR && tensor->kind != TENON_MAP)) {
        return fail(TENON_ERROR_MODEL, "input %d must be a tensor", index);
    }
    if (tensor->kind == TENON_TENSOR) {
        *input = host_tensor(tensor);
        return tensor_check_dense(tensor);
    }
    HostTensor keys = host_tensor(tensor->keys);
    *input = host_tensor(tensor->values);
    input->keys = arena_copy(arena, &keys, sizeof keys);
    return input->keys ? TENON_OK : fail_memory();
}

static Status call(Run *run, const FlatNode *node, Arena *scratch) {
    const OnnxNode *onnx = node->onnx;
    HostTensor *inputs = ARENA_NEW(scratch, HostTensor, max_i64(onnx->input_count, HOST_INPUTS));
    if (!inputs) {
        return fail_memory();
    }
    for (int index = 0; index < onnx->input_count; index++) {
        if (onnx->inputs[index] != NO_VALUE) {
            TRY(describe_input(run->values[onnx->inputs[index]], index, scratch, &inputs[index]));
        }
    }
    Call made = {{onnx, node->variant, node->prepared, inputs, &run->strings, scratch, make_output},
                 run};
    return node->compute(&made.op);
}

// All the downloads begin before it pends, and so share one wait.
Status run_host_operator(Run *run, const FlatNode *node) {
    const OnnxNode *onnx = node->onnx;
    Status result = TENON_OK;
    for (int index = 0; index < onnx->input_count; index++) {
        int value = onnx->inputs[index];
        Status status =
            value != NO_VALUE && run->values[value] ? run_bring_to_host(run, value) : TENON_OK;
        TRY(status == TENON_PENDING ? TENON_OK : status);
        result = status == TENON_PENDING ? status : result;
    }
    TRY(result);
    Arena scratch = {0};
    result = call(run, node, &scratch);
    arena_free(&scratch);
    run_release_spent(run, onnx);
    return result;
}
