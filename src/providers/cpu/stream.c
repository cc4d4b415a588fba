// Runs a program's jobs on the context's threads, in a stream's scratch memory.
#include <inttypes.h>

#include "base/os/platform.h"
#include "providers/cpu/device.h"

// Memory that only grows, and loses its contents when it does.
typedef struct Room {
    void *memory;
    size_t bytes;
} Room;

struct Stream {
    Pool *pool;
    Room tables; // the workers, then the address of each buffer
    Room scratch;
    Room blocks; // one after another
};

Status cpu_stream_create(Device *device, Stream **stream) {
    *stream = memory_zeroed(1, sizeof **stream);
    if (!*stream) {
        return fail_memory();
    }
    (*stream)->pool = device->pool;
    return TENON_OK;
}

void cpu_stream_free(Stream *stream) {
    if (!stream) {
        return;
    }
    memory_free(stream->blocks.memory);
    memory_free(stream->scratch.memory);
    memory_free(stream->tables.memory);
    memory_free(stream);
}

static Status room_reserve(Room *room, size_t count, uint64_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes >= SIZE_MAX / 2) {
        return fail_memory();
    }
    if (bytes > room->bytes || !room->memory) {
        memory_free(room->memory);
        *room = (Room){memory_allocate(bytes), bytes};
        prefer_large_pages(room->memory, room->memory ? bytes : 0);
    }
    return room->memory ? TENON_OK : fail_memory();
}

static uint8_t *block_start(const Stream *stream, const Schedule *schedule, int block) {
    uint8_t *start = stream->blocks.memory;
    for (int at = 0; at < block; at++) {
        start += schedule->block_bytes[at];
    }
    return start;
}

static void *buffer_address(const Stream *stream, const Execution *execution,
                            const Buffer *buffer) {
    switch (buffer->kind) {
    case BUFFER_INPUT:
        return execution->inputs[buffer->index];
    case BUFFER_OUTPUT:
        return execution->outputs[buffer->index];
    case BUFFER_WEIGHT:
        return buffer_weight(buffer, execution->layer);
    case BUFFER_LITERAL:
        return execution->program->schedule->literals + buffer->offset;
    default:
        return block_start(stream, execution->program->schedule, buffer->index) + buffer->offset;
    }
}

static Status prepare_workers(Stream *stream, const Execution *execution) {
    const Program *program = execution->program;
    const Schedule *schedule = program->schedule;
    size_t count = (size_t)program->workers;
    TRY(room_reserve(&stream->blocks, 1, schedule_scratch_bytes(schedule)));
    TRY(room_reserve(&stream->scratch, count, program->scratch_bytes));
    TRY(room_reserve(&stream->tables, 1,
                     count * sizeof(Worker) + (size_t)schedule->buffer_count * sizeof(void *)));
    Worker *workers = stream->tables.memory;
    void **buffers = (void **)(workers + count);
    for (int at = 0; at < schedule->buffer_count; at++) {
        buffers[at] = buffer_address(stream, execution, &schedule->buffers[at]);
    }
    for (size_t at = 0; at < count; at++) {
        uint8_t *scratch = (uint8_t *)stream->scratch.memory + at * program->scratch_bytes;
        workers[at] =
            (Worker){.buffers = buffers, .scratch = scratch, .common = stream->scratch.memory};
    }
    return TENON_OK;
}

typedef struct Shift {
    const Job *job;
    Task task;
    Worker *workers;
} Shift;

static void run_task(void *user, int64_t index, int worker) {
    const Shift *shift = user;
    shift->task(shift->job, &shift->workers[worker], index);
}

static Status report_fault(const Execution *execution, const Worker *worker) {
    const Schedule *schedule = execution->program->schedule;
    const Step *step = worker->failed;
    Status status = step->kind == STEP_CHECK
                        ? fail_fault(step->error_code)
                        : fail(TENON_ERROR_ARGUMENT,
                               "index %" PRId64 " is out of range for an axis of size %" PRId64
                               " (check the indices or token ids among the inputs)",
                               worker->bad_index, step->extent);
    if (schedule->blame) {
        schedule->blame(schedule->blame_user, error_code_origin(step->error_code),
                        execution->layer);
    }
    return status;
}

// Whether the kernel would copy an input onto itself, as in an update in place.
static bool is_needless(const Execution *execution, const Kernel *kernel, const Worker *worker) {
    int source = kernel_is_mirror(kernel) ? kernel->epilogue.operands[0].buffer : NO_BUFFER;
    return source != NO_BUFFER &&
           execution->program->schedule->buffers[source].kind == BUFFER_INPUT &&
           worker->buffers[source] == worker->buffers[kernel->output.buffer];
}

static Status run_job(const Stream *stream, const Execution *execution, const Job *job) {
    Shift shift = {job, job->task, stream->tables.memory};
    if (is_needless(execution, job->kernel, shift.workers)) {
        return TENON_OK;
    }
    pool_run(job->threads > 1 ? stream->pool : NULL, job->task_count, run_task, &shift);
    if (job->conclude) {
        job->conclude(job, shift.workers);
    }
    if (job->second_task) {
        shift.task = job->second_task;
        pool_run(job->threads > 1 ? stream->pool : NULL, job->task_count, run_task, &shift);
    }
    for (int at = 0; at < job->threads; at++) {
        TRY(shift.workers[at].failed ? report_fault(execution, &shift.workers[at]) : TENON_OK);
    }
    return TENON_OK;
}

static Status run_jobs(const Stream *stream, const Execution *execution) {
    const Program *program = execution->program;
    Interrupt *interrupt = execution->interrupt;
    int first = interrupt->next_kernel;
    interrupt->next_kernel = 0;
    for (int at = first; at < program->schedule->kernel_count; at++) {
        TRY(interrupt_check(interrupt));
        if (at > first && interrupt->pause_ns && clock_ns() >= interrupt->pause_ns) {
            interrupt->next_kernel = at;
            return TENON_PENDING;
        }
        uint64_t start = execution->times ? clock_ns() : 0;
        TRY(run_job(stream, execution, &program->jobs[at]));
        if (execution->times) {
            execution->times[at] = (KernelTime){start, clock_ns()};
        }
    }
    return TENON_OK;
}

Status cpu_execute(Stream *stream, const Execution *execution) {
    TRY(prepare_workers(stream, execution));
    Pool *pool = execution->program->workers > 1 ? stream->pool : NULL;
    pool_hold(pool, true);
    Status status = run_jobs(stream, execution);
    pool_hold(pool, false);
    return status;
}
