// Encodes a program's launches over one run's memory.
#include "providers/webgpu/image.h"

// The first submit is small, so that the GPU starts soon, and each later one twice the last.
enum { FIRST_BATCH = 10, LARGEST_BATCH = 64 };

// A stream keeps a program's literals and then its uniforms in one buffer.
static size_t uniform_start(const Schedule *schedule) {
    return (size_t)round_up((int64_t)schedule->literal_bytes, WEBGPU_ALIGNMENT);
}

static Status load_constants(Stream *stream, const Execution *execution) {
    const Program *program = execution->program;
    const Schedule *schedule = program->schedule;
    Gpu *gpu = stream->device->gpu;
    while (stream->constants.count <= execution->slot) {
        if (!LIST_PUSH(&stream->arena, &stream->constants, (Constants){0})) {
            return fail_memory();
        }
    }
    Constants *constants = &stream->constants.items[execution->slot];
    if (constants->loaded == program->serial) {
        return TENON_OK;
    }
    constants->loaded = 0;
    stream_encoder(stream);
    TRY(memory_reserve(stream->device, "tenon constants", GPU_UNIFORM | GPU_STORAGE | GPU_COPY_TO,
                       uniform_start(schedule) + program->uniforms.length, &constants->memory));
    GpuBuffer *buffer = constants->memory->binding.buffer;
    if (schedule->literal_bytes) {
        TRY(gpu_buffer_write(gpu, buffer, 0, schedule->literals, schedule->literal_bytes));
    }
    TRY(gpu_buffer_write(gpu, buffer, uniform_start(schedule), text_string(&program->uniforms),
                         program->uniforms.length));
    constants->loaded = program->serial;
    return TENON_OK;
}

// ---- Inputs and outputs. Kernels bind a spare in place of an image, and in place of a range whose
// buffer they also write, since no dispatch may both read and write one buffer.

static Memory *given_memory(const Execution *execution, int index) {
    int inputs = execution->program->schedule->input_count;
    return index < inputs ? execution->inputs[index] : execution->outputs[index - inputs];
}

// The inverse of given_memory's numbering; -1 for any other buffer.
static int argument_of(const Schedule *schedule, const Buffer *buffer) {
    if (buffer->kind == BUFFER_OUTPUT) {
        return schedule->input_count + buffer->index;
    }
    return buffer->kind == BUFFER_INPUT ? buffer->index : -1;
}

// Whether a kernel reads the argument and writes an output that lies in the same buffer.
static bool has_conflict(const Execution *execution, int index) {
    const Program *program = execution->program;
    const Schedule *schedule = program->schedule;
    const Memory *memory = given_memory(execution, index);
    bool is_shared = false;
    for (int other = 0; other < schedule->output_count && memory->binding.buffer; other++) {
        const Memory *output = execution->outputs[other];
        is_shared |= output && other + schedule->input_count != index &&
                     output->binding.buffer == memory->binding.buffer;
    }
    bool conflicts = false;
    for (int at = 0; at < schedule->kernel_count && is_shared; at++) {
        int reads[MAX_KERNEL_READS];
        bool writes_there = false;
        for (int output = 0; output < schedule->output_count; output++) {
            writes_there |= execution->outputs[output] &&
                            execution->outputs[output]->binding.buffer == memory->binding.buffer &&
                            kernel_writes_output(schedule, &schedule->kernels[at], output);
        }
        int count = writes_there ? kernel_reads(&schedule->kernels[at], reads) : 0;
        for (int read = 0; read < count; read++) {
            conflicts |= argument_of(schedule, &schedule->buffers[reads[read]]) == index;
        }
    }
    return conflicts;
}

static Status check_argument(const Execution *execution, int index, bool *needs_spare) {
    const Memory *memory = given_memory(execution, index);
    bool is_output = index >= execution->program->schedule->input_count;
    *needs_spare = memory->image || (memory->is_hosts && has_conflict(execution, index));
    if (memory->image) {
        return image_check(memory, is_output);
    }
    if (*needs_spare && !(memory->usage & (is_output ? GPU_COPY_TO : GPU_COPY_FROM))) {
        return fail(
            TENON_ERROR_ARGUMENT,
            "one kernel reads and writes the same buffer, which therefore needs the usage %s",
            is_output ? "CopyDst" : "CopySrc");
    }
    return TENON_OK;
}

Status execution_check(const Execution *execution) {
    const Schedule *schedule = execution->program->schedule;
    bool needs_spare = false;
    for (int index = 0; index < schedule->input_count + schedule->output_count; index++) {
        if (given_memory(execution, index)) {
            TRY(check_argument(execution, index, &needs_spare));
            TRY(memory_check_usable(given_memory(execution, index)));
        }
    }
    return TENON_OK;
}

static Status choose_argument(Stream *stream, const Execution *execution, int index, int *spares,
                              Memory **bound) {
    bool needs_spare = false;
    TRY(check_argument(execution, index, &needs_spare));
    *bound = given_memory(execution, index);
    TRY(memory_check_usable(*bound));
    if (!needs_spare) {
        return TENON_OK;
    }
    if ((*bound)->image && index >= execution->program->schedule->input_count) {
        TRY(image_reserve(stream, *bound));
    }
    size_t bytes = (*bound)->image ? image_bytes(*bound) : (*bound)->binding.bytes;
    return stream_reserve(stream, &stream->spares, (*spares)++, bytes, bound);
}

static Status prepare(Stream *stream, const Execution *execution) {
    const Schedule *schedule = execution->program->schedule;
    Memory *memory = NULL;
    int spares = 0;
    stream->arguments.count = 0;
    for (int index = 0; index < schedule->input_count + schedule->output_count; index++) {
        TRY(choose_argument(stream, execution, index, &spares, &memory));
        if (!LIST_PUSH(&stream->arena, &stream->arguments, memory)) {
            return fail_memory();
        }
    }
    for (int block = 0; block < schedule->block_count; block++) {
        TRY(stream_reserve(stream, &stream->blocks, block, schedule->block_bytes[block], &memory));
    }
    TRY(load_constants(stream, execution));
    return execution->times ? timing_begin(stream) : TENON_OK;
}

// Fills the spares of the inputs, or empties those of the outputs.
static Status move_arguments(Stream *stream, const Execution *execution, bool are_outputs) {
    int inputs = execution->program->schedule->input_count;
    for (int index = are_outputs ? inputs : 0;
         index < (are_outputs ? stream->arguments.count : inputs); index++) {
        Memory *given = given_memory(execution, index);
        Memory *spare = stream->arguments.items[index];
        if (given->image) {
            TRY(are_outputs ? image_write(stream, spare, given) : image_read(stream, given, spare));
        } else if (spare != given) {
            stream_encode_copy(stream, are_outputs ? given : spare, 0, are_outputs ? spare : given,
                               0, (size_t)given->binding.bytes);
        }
    }
    return TENON_OK;
}

// ---- Kernels

// Timed kernels go in one submit, or their times would hold the waits for the host.
static bool is_batched(const Stream *stream, const Execution *execution) {
    return !stream->is_recording && !execution->times;
}

static Status add_work(Stream *stream, const Bindings *bindings, const Kernel *kernel,
                       const Launch *launch) {
    const Schedule *schedule = bindings->execution->program->schedule;
    Memory *memories[GPU_MAX_BINDINGS] = {bindings->literals};
    size_t offsets[GPU_MAX_BINDINGS] = {0};
    for (int binding = 0; binding < launch->buffer_count; binding++) {
        int buffer = launch->buffers[binding];
        memories[binding + 1] = memory_page(bound_memory(bindings, kernel, buffer),
                                            schedule_buffer(schedule, kernel, buffer)->page_start);
        offsets[binding + 1] = bound_offset(bindings, buffer);
    }
    GpuWork work = {.pipeline = launch->pipeline,
                    .uniform_offset = (uint32_t)uniform_start(schedule) + launch->uniform_offset,
                    .grid = {(uint32_t)min_i64(launch->groups, GRID_WIDTH),
                             (uint32_t)ceil_div(launch->groups, GRID_WIDTH)}};
    TRY(group_get(stream->device, work.pipeline, memories, offsets, launch->buffer_count + 1,
                  launch->writable, launch->uniform_bytes, &work.group));
    return LIST_PUSH(&stream->arena, &stream->work, work) ? TENON_OK : fail_memory();
}

static Status encode_kernel(Stream *stream, const Execution *execution, int index) {
    const Schedule *schedule = execution->program->schedule;
    Bindings bindings = {execution, stream->arguments.items,
                         stream->arguments.items + schedule->input_count, stream->blocks.items,
                         stream->constants.items[execution->slot].memory};
    int count = launches_needed(&bindings, index);
    stream->work.count = 0;
    for (int at = 0; at < count; at++) {
        if (stream->work.count == LARGEST_BATCH && is_batched(stream, execution)) {
            stream_dispatch(stream, stream->work.items, stream->work.count);
            stream->has_commands = true;
            stream->work.count = 0;
            TRY(interrupt_check(execution->interrupt));
            TRY(stream_flush_batch(stream));
        }
        TRY(add_work(stream, &bindings, &schedule->kernels[index],
                     &execution->program->routines[index].launches[at]));
    }
    int slot = index % KERNELS_PER_QUERY_SET;
    if (execution->times) {
        gpu_dispatch(stream_encoder(stream), stream->work.items, stream->work.count,
                     stream->queries, 2 * (uint32_t)slot);
    } else {
        stream_dispatch(stream, stream->work.items, stream->work.count);
    }
    stream->has_commands = true;
    if (execution->times &&
        (slot == KERNELS_PER_QUERY_SET - 1 || index == schedule->kernel_count - 1)) {
        TRY(timing_collect(stream, execution->times + index - slot, slot + 1));
    }
    return stream->device->is_debugged ? stream_flush(stream) : TENON_OK;
}

Status stream_execute(Stream *stream, const Execution *execution) {
    const Schedule *schedule = execution->program->schedule;
    TRY(prepare(stream, execution));
    TRY(move_arguments(stream, execution, false));
    stream->batch = stream->batch ? stream->batch : FIRST_BATCH;
    for (int index = 0; index < schedule->kernel_count; index++, stream->unsubmitted++) {
        if (is_batched(stream, execution) && stream->unsubmitted >= stream->batch &&
            (execution->continues || schedule->kernel_count - index > FIRST_BATCH)) {
            TRY(interrupt_check(execution->interrupt));
            TRY(stream_flush_batch(stream));
            stream->batch = (int)min_i64(2 * (int64_t)stream->batch, LARGEST_BATCH);
        }
        Status status = encode_kernel(stream, execution, index);
        if (status != TENON_OK) {
            schedule_blame(schedule, &schedule->kernels[index], execution->layer);
            return status;
        }
    }
    TRY(move_arguments(stream, execution, true));
    if (execution->continues) {
        return TENON_OK;
    }
    stream->batch = 0;
    return stream_flush(stream);
}
