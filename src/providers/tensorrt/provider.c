// The TensorRT provider's table, and its programs: an engine with the shapes of one plan.
#include <stdio.h>
#include <string.h>

#include "providers/tensorrt/device.h"
#include "providers/tensorrt/tensorrt_provider.h"

struct Program {
    TensorrtDevice *device;
    Arena arena;
    Family *family;
    Engine *engine;
    BridgeTensor *tensors; // the inputs, then the outputs; their addresses are under `running`
    int input_count;
    int output_count;
};

// ---- The device

static Status free_theirs(void *user, void *queue) {
    (void)queue;
    const TensorrtDevice *device = user;
    if (device->builder) {
        device->bridge->builder_free(device->builder);
    }
    if (device->runtime) {
        device->bridge->runtime_free(device->runtime);
    }
    return TENON_OK;
}

static void close_device(Device *opened) {
    TensorrtDevice *device = (TensorrtDevice *)opened;
    if (device->runtime || device->builder) {
        device->interop->enter(device->base, free_theirs, device);
    }
    text_free(&device->timings);
    mutex_destroy(&device->building);
    table_free(&device->families);
    mutex_destroy(&device->mutex);
    mutex_destroy(&device->loading);
    arena_free(&device->arena);
    memory_free(device);
}

static Status open_device(const DeviceOptions *options, Device **opened) {
    TensorrtDevice *device = memory_zeroed(1, sizeof *device);
    if (!device) {
        return fail_memory();
    }
    device->device.provider = &tensorrt_provider;
    device->device.pool = options->pool;
    device->device.has_timestamps = true;
    mutex_init(&device->mutex);
    mutex_init(&device->loading);
    mutex_init(&device->building);
    Status status = tensorrt_read_settings(device, options->settings);
    status = status == TENON_OK ? tensorrt_load(device) : status;
    if (status != TENON_OK) {
        close_device(&device->device);
        return status;
    }
    *opened = &device->device;
    return TENON_OK;
}

static Status create_runtime(void *user, void *queue) {
    (void)queue;
    TensorrtDevice *device = user;
    Complaint complaint;
    device->runtime = device->bridge->runtime_create(&complaint);
    return device->runtime ? TENON_OK
                           : fail(TENON_ERROR_UNAVAILABLE, "%s: %s", device->bridge->product,
                                  plain_words(complaint.text).text);
}

static Status attach(Device *opened, Device *base) {
    TensorrtDevice *device = (TensorrtDevice *)opened;
    device->base = base;
    device->interop = base->provider->interop;
    device->gpu = device->interop->gpu(base);
    snprintf(opened->name, sizeof opened->name, "%.100s (%.16s %d.%d)", base->name,
             device->bridge->product, device->version[0], device->version[1]);
    if (device->settings.allows_fp16 && !device->bridge->can_choose_fp16) {
        log_message(TENON_LOG_WARNING,
                    "%s %d computes in the model's own types, so tensorrt.fp16 has no effect: "
                    "convert the model to float16",
                    device->bridge->product, device->version[0]);
        device->settings.allows_fp16 = false;
    }
    TRY(builder_check_gpu(device));
    return device->gpu.is_absent ? TENON_OK : device->interop->enter(base, create_runtime, device);
}

static Status examine(Device *device, const OnnxPart *part) {
    return network_check((TensorrtDevice *)device, part);
}

// ---- Programs

static void program_free(Device *device, Program *program) {
    if (program->engine) {
        program->engine->programs--;
    }
    if (program->family) {
        family_release((TensorrtDevice *)device, program->family);
    }
    arena_free(&program->arena);
    memory_free(program);
}

static Status keep_tensors(Program *program, const OnnxPart *part) {
    Arena *arena = &program->arena;
    int count = part->inputs.count + part->outputs.count;
    PartName *names = ARENA_NEW(arena, PartName, count);
    program->tensors = ARENA_NEW(arena, BridgeTensor, count);
    program->input_count = part->inputs.count;
    program->output_count = part->outputs.count;
    bool has_memory = names && program->tensors;
    for (int at = 0; at < count && has_memory; at++) {
        const PartValue *value = at < part->inputs.count
                                     ? &part->inputs.items[at]
                                     : &part->outputs.items[at - part->inputs.count];
        size_t bytes = type_bytes(value->type, shape_count(&value->shape));
        names[at] = part_value_name(value->value);
        program->tensors[at] =
            (BridgeTensor){.name = names[at].text,
                           .type = value->type,
                           .shape = value->shape,
                           .host = value->data ? arena_copy(arena, value->data, bytes) : NULL};
        has_memory = !value->data || program->tensors[at].host;
    }
    return has_memory ? TENON_OK : fail_memory();
}

static Status fill_program(Program *program, const OnnxPart *part, Progress progress) {
    TRY(keep_tensors(program, part));
    TRY(family_acquire(program->device, part, &program->family));
    return family_engine(program->device, program->family, part, progress, &program->engine);
}

static Status compile_subgraph(Device *device, const OnnxPart *part, Progress progress,
                               Program **program) {
    Program *made = memory_zeroed(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    made->device = (TensorrtDevice *)device;
    Status status = fill_program(made, part, progress);
    if (status != TENON_OK) {
        program_free(device, made);
        return status;
    }
    *program = made;
    return TENON_OK;
}

// Runs share an execution context and its scratch memory, since the queue keeps them in order.
static Status enqueue(void *user, void *queue) {
    const Execution *execution = user;
    const Program *program = execution->program;
    const TensorrtDevice *device = program->device;
    Tensors inputs = {program->tensors, program->input_count};
    Tensors outputs = {program->tensors + program->input_count, program->output_count};
    Complaint complaint;
    mutex_lock(&program->family->running);
    for (int at = 0; at < inputs.count + outputs.count; at++) {
        program->tensors[at].address = device->interop->locate(
            at < inputs.count ? execution->inputs[at] : execution->outputs[at - inputs.count]);
    }
    const Engine *engine = program->engine;
    while (engine->heir) {
        engine = engine->heir;
    }
    bool is_queued = device->bridge->enqueue(engine->runner, inputs, outputs, queue, &complaint);
    mutex_unlock(&program->family->running);
    return is_queued ? TENON_OK : fail(TENON_ERROR_DEVICE, "TensorRT failed: %s", complaint.text);
}

static Status execute(Stream *stream, const Execution *execution) {
    const CudaInterop *interop = execution->program->device->interop;
    return interop->enqueue(stream, enqueue, (void *)execution, execution->times);
}

static const Delegate delegate_calls = {.base_name = "cuda",
                                        .attach = attach,
                                        .declines = tensorrt_declines,
                                        .examine = examine,
                                        .compile = compile_subgraph};
static const ProgramCalls program_calls = {.free = program_free, .name = "engine"};
static const StreamCalls stream_calls = {.execute = execute};

const Provider tensorrt_provider = {
    .name = "tensorrt",
    .open = open_device,
    .close = close_device,
    .delegate = &delegate_calls,
    .program = &program_calls,
    .stream = &stream_calls,
};
