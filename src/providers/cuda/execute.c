// Gives a program's work to the queue: launch by launch at first, and then as one graph.
#include <string.h>

#include "providers/cuda/stream.h"

// So few are launched as fast as a graph is.
enum { FEW_DISPATCHES = 2 };

typedef struct Submission {
    Stream *stream;
    const Execution *execution;
    Bindings bindings;
} Submission;

static Address address_of(const Submission *submission, const Kernel *kernel, int buffer) {
    return bound_memory(&submission->bindings, kernel, buffer)->address +
           bound_offset(&submission->bindings, buffer);
}

// ---- Launching

static Status make_call(const Submission *submission, const Kernel *kernel, const Call *call,
                        void *queue) {
    CudaDevice *device = submission->stream->device;
    Address tensors[CALL_TENSORS] = {0};
    for (int tensor = 0; tensor < CALL_TENSORS; tensor++) {
        TensorPlace place = call->places[tensor];
        tensors[tensor] = place.buffer == NO_BUFFER
                              ? 0
                              : address_of(submission, kernel, place.buffer) + place.offset;
    }
    mutex_lock(&device->calling);
    Status status =
        call->library->launch(device, call->plan, tensors, device->workspace->address, queue);
    mutex_unlock(&device->calling);
    return status;
}

static Status launch_kernel(const Submission *submission, const Kernel *kernel,
                            const Launch *launch, void *queue) {
    CudaDevice *device = submission->stream->device;
    Address arguments[MAX_ACCESSES + 1 + MAX_WORDS / 2 + 1];
    for (int at = 0; at < launch->buffer_count; at++) {
        arguments[at] = address_of(submission, kernel, launch->buffers[at]);
    }
    memcpy(arguments + launch->buffer_count,
           submission->execution->program->uniforms.data + launch->uniform_offset,
           launch->uniform_bytes);
    const Module *module = launch->pipeline;
    void *parameters[] = {arguments};
    return cuda_check(device,
                      device->cu.launch(module->function, launch->groups, 1, 1, launch->threads, 1,
                                        1, 0, queue, parameters, NULL),
                      "launch a kernel");
}

static Status run_routine(const Submission *submission, int index, void *queue) {
    const Kernel *kernel = &submission->execution->program->schedule->kernels[index];
    const Routine *routine = &submission->execution->program->routines[index];
    TRY(routine->call ? make_call(submission, kernel, routine->call, queue) : TENON_OK);
    for (int at = 0; at < launches_needed(&submission->bindings, index); at++) {
        TRY(launch_kernel(submission, kernel, &routine->launches[at], queue));
    }
    return submission->execution->times ? stream_stamp(submission->stream) : TENON_OK;
}

static Status run_routines(void *user, void *queue) {
    const Submission *submission = user;
    const Program *program = submission->execution->program;
    for (int index = 0; index < program->schedule->kernel_count; index++) {
        TRY(interrupt_check(submission->execution->interrupt));
        Status status = run_routine(submission, index, queue);
        if (status != TENON_OK) {
            schedule_blame(program->schedule, &program->schedule->kernels[index],
                           submission->execution->layer);
            return status;
        }
    }
    return TENON_OK;
}

// ---- Graphs, which hold addresses and so belong to the memories too

static Hash key_of(const Submission *submission) {
    const Execution *execution = submission->execution;
    const Schedule *schedule = execution->program->schedule;
    Hash key = {0};
    hash_word(&key, execution->program->serial);
    hash_word(&key, (uint64_t)execution->layer);
    hash_word(&key, schedule->literal_bytes ? submission->stream->literals->address : 0);
    hash_word(&key, execution->error_words ? execution->error_words->address : 0);
    for (int at = 0; at < schedule->input_count; at++) {
        hash_word(&key, execution->inputs[at]->address);
    }
    for (int at = 0; at < schedule->output_count; at++) {
        hash_word(&key, execution->outputs[at]->address);
    }
    for (int at = 0; at < schedule->block_count; at++) {
        hash_word(&key, submission->stream->blocks.items[at]->address);
    }
    return key;
}

// Moves the execution's entry to the front. False if it is new.
static bool recall(Stream *stream, Hash key) {
    int at = 0;
    while (at < stream->replay_count && !hash_equal(stream->replays[at].key, key)) {
        at++;
    }
    bool is_known = at < stream->replay_count;
    Replay found = is_known ? stream->replays[at] : (Replay){key, NULL};
    at -= at == KEPT_REPLAYS; // the oldest makes way
    if (!is_known && at < stream->replay_count && stream->replays[at].graph) {
        stream->device->cu.replay_destroy(stream->replays[at].graph);
    }
    stream->replay_count += at == stream->replay_count;
    memmove(stream->replays + 1, stream->replays, (size_t)at * sizeof found);
    stream->replays[0] = found;
    return is_known;
}

// A shape that comes only once, as a decoder's do, is not worth a graph.
static Status run_or_replay(Submission *submission) {
    Stream *stream = submission->stream;
    CudaDevice *device = stream->device;
    if (!device->settings.replays ||
        submission->execution->program->dispatch_count <= FEW_DISPATCHES ||
        !recall(stream, key_of(submission))) {
        return run_routines(submission, device->queue);
    }
    Replay *replay = &stream->replays[0];
    if (!replay->graph) {
        TRY(cuda_capture(device, stream->recorder, run_routines, submission, &replay->graph));
        device->shared.counters.bind_groups++;
    }
    // It may use the libraries' workspace, so it must not get between two kernels of their call.
    mutex_lock(&device->calling);
    int result = device->cu.replay(replay->graph, device->queue);
    mutex_unlock(&device->calling);
    return cuda_check(device, result, "launch a graph");
}

// ---- The whole

static Status prepare(Stream *stream, const Program *program) {
    const Schedule *schedule = program->schedule;
    for (int at = 0; at < schedule->block_count; at++) {
        if (at == stream->blocks.count && !LIST_PUSH(&stream->arena, &stream->blocks, NULL)) {
            return fail_memory();
        }
        TRY(cuda_memory_reserve(stream->device, schedule->block_bytes[at],
                                &stream->blocks.items[at]));
    }
    if (schedule->literal_bytes && stream->loaded != program->serial) {
        stream->loaded = 0;
        TRY(cuda_memory_reserve(stream->device, schedule->literal_bytes, &stream->literals));
        TRY(staged_upload(stream, stream->literals->address, schedule->literals,
                          schedule->literal_bytes));
        stream->loaded = program->serial;
    }
    return TENON_OK;
}

static Status execute_entered(Stream *stream, const Execution *execution) {
    TRY(prepare(stream, execution->program));
    Submission submission = {
        stream,
        execution,
        {execution, execution->inputs, execution->outputs, stream->blocks.items, stream->literals}};
    stream->is_unfenced = true;
    if (!execution->times) {
        return run_or_replay(&submission);
    }
    Stamps stamps = {execution->times, execution->program->schedule->kernel_count,
                     stream->used_events};
    TRY(stream_stamp(stream));
    TRY(run_routines(&submission, stream->device->queue));
    return LIST_PUSH(&stream->arena, &stream->stamps, stamps) ? TENON_OK : fail_memory();
}

Status cuda_execute(Stream *stream, const Execution *execution) {
    TRY(cuda_enter(stream->device));
    return cuda_leave(stream->device, execute_entered(stream, execution));
}
