// The CPU provider's device, programs and streams.
#include "providers/cpu/cpu.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/platform.h"
#include "base/text.h"
#include "ir/build.h"
#include "providers/cpu/isa.h"
#include "providers/cpu/job.h"

typedef struct CpuDevice {
    Device device;
    Isa isa;
    bool allows_winograd;
} CpuDevice;

struct Program {
    Arena arena; // which holds the program too
    const Schedule *schedule;
    Job *jobs;
    size_t scratch_bytes; // for each worker
    int workers;
};

// Memory that only grows, and loses its contents when it does.
typedef struct Room {
    void *memory;
    size_t bytes;
} Room;

struct Stream {
    Pool *pool;
    Room tables; // the workers, then the address of each buffer
    Room scratch;
    Room *blocks;
    int block_count;
};

// ---- The device

enum { OPERAND_LIMIT = 16 };

static bool starts_with(const char *item, size_t length, const char *prefix) {
    return length >= strlen(prefix) && memcmp(item, prefix, strlen(prefix)) == 0;
}

static bool is_word(const char *item, size_t length, const char *word) {
    return length == strlen(word) && starts_with(item, length, word);
}

static Status read_settings(const char *settings, CpuDevice *cpu) {
    const char *prefix = "cpu.isa=";
    const char *isa = NULL;
    size_t isa_length = 0;
    size_t length = 0;
    for (const char *item; (item = text_next_item(&settings, &length));) {
        if (starts_with(item, length, prefix)) {
            isa = item + strlen(prefix);
            isa_length = length - strlen(prefix);
        } else if (is_word(item, length, "cpu.winograd=0") ||
                   is_word(item, length, "cpu.winograd=1")) {
            cpu->allows_winograd = item[length - 1] == '1';
        } else if (starts_with(item, length, "cpu.")) {
            return fail(
                TENON_ERROR_ARGUMENT,
                "unknown setting \"%.*s\" (the CPU has cpu.isa=NAME and cpu.winograd=0 or 1)",
                (int)length, item);
        }
    }
    return isa_choose(isa, isa_length, &cpu->isa);
}

static Status cpu_open(const char *settings, Pool *pool, Device **device) {
    CpuDevice made = {
        .device = {.provider = &cpu_provider,
                   .pool = pool,
                   .limits = {.operands = OPERAND_LIMIT, .buffer_bytes = SIZE_MAX / 4},
                   .has_timestamps = true},
        .allows_winograd = true};
    TRY(read_settings(settings, &made));
    snprintf(made.device.name, sizeof made.device.name, "this processor (%s, %d thread%s)",
             made.isa.name, pool_size(pool), pool_size(pool) == 1 ? "" : "s");
    CpuDevice *cpu = memory_allocate(sizeof *cpu);
    if (!cpu) {
        return fail_memory();
    }
    memcpy(cpu, &made, sizeof made);
    *device = &cpu->device;
    return TENON_OK;
}

static void cpu_close(Device *device) {
    memory_free(device);
}

static const Isa *device_isa(const Device *device) {
    return &((const CpuDevice *)device)->isa;
}

static const char *cpu_declines(const Device *device, const Node *node) {
    (void)device;
    (void)node;
    return NULL;
}

static Value cpu_pack(const Device *device, const Node *node) {
    bool is_conv = node->primitive == PRIM_CONV;
    Value packed = is_conv && ((const CpuDevice *)device)->allows_winograd
                       ? pack_winograd(device_isa(device), node)
                       : NULL;
    packed = packed ? packed : (is_conv ? pack_conv : pack_matmul)(device_isa(device), node);
    return packed ? contiguous(packed) : NULL;
}

static int cpu_pack_inputs(const Device *device, const Node *node, Value *inputs) {
    return pack_quantised(device_isa(device), node, inputs);
}

// ---- Programs

typedef bool (*Planner)(Job *job);

static Planner planner_of(const Kernel *kernel) {
    static const Planner planners[PRIMITIVE_COUNT] = {[PRIM_MAP] = plan_map,
                                                      [PRIM_REDUCE] = plan_rows,
                                                      [PRIM_SOFTMAX] = plan_rows,
                                                      [PRIM_NORMALISE] = plan_rows,
                                                      [PRIM_SCAN] = plan_order,
                                                      [PRIM_TOP_K] = plan_order,
                                                      [PRIM_SCATTER] = plan_scatter,
                                                      [PRIM_MATMUL] = plan_matmul,
                                                      [PRIM_CONV] = plan_window,
                                                      [PRIM_POOL] = plan_window,
                                                      [PRIM_ATTENTION] = plan_attention,
                                                      [PRIM_RECURRENCE] = plan_recurrence};
    if (kernel->primitive == PRIM_REDUCE && (kernel->attributes.rows.reduction == REDUCE_ARG_MIN ||
                                             kernel->attributes.rows.reduction == REDUCE_ARG_MAX)) {
        return plan_order;
    }
    if (kernel->input_count > INPUT_ZERO_POINT) {
        return plan_bytes;
    }
    return is_winograd(kernel) ? plan_winograd : planners[kernel->primitive];
}

static bool plan_job(Job *job) {
    const Kernel *kernel = job->kernel;
    job->name = primitive_name(kernel->primitive);
    job->results = shape_count(&kernel->output.view.shape);
    job->prologue.isa = job->epilogue.isa = job->isa;
    job->prologue.expression = &kernel->prologue;
    job->epilogue.expression = &kernel->epilogue;
    job->epilogue.output = &kernel->output;
    if (!planner_of(kernel)(job)) {
        return false;
    }
    // Threads would race for a byte that holds several elements.
    if (job->work < SHARED_WORK || job->task_count < 2 || type_bits(kernel->output.type) < 8) {
        job->threads = 1;
    }
    return true;
}

static void cpu_program_free(Device *device, Program *program) {
    (void)device;
    if (program) {
        Arena arena = program->arena;
        arena_free(&arena);
    }
}

static Status cpu_compile(Device *device, const Schedule *schedule, tenon_progress progress,
                          void *user, Program **result) {
    (void)progress;
    (void)user;
    Arena arena = {0};
    Program *program = ARENA_NEW(&arena, Program, 1);
    if (!program) {
        return fail_memory();
    }
    *program = (Program){.arena = arena, .schedule = schedule, .workers = 1};
    program->jobs = ARENA_NEW(&program->arena, Job, schedule->kernel_count);
    bool is_planned = program->jobs != NULL;
    for (int at = 0; is_planned && at < schedule->kernel_count; at++) {
        Job *job = &program->jobs[at];
        job->kernel = &schedule->kernels[at];
        job->isa = device_isa(device);
        job->arena = &program->arena;
        job->threads = pool_size(device->pool);
        is_planned = plan_job(job);
        program->workers = (int)max_i64(program->workers, job->threads);
        if (job->scratch_bytes > program->scratch_bytes) {
            program->scratch_bytes = job->scratch_bytes;
        }
    }
    if (!is_planned) {
        cpu_program_free(device, program);
        return fail_memory();
    }
    *result = program;
    return TENON_OK;
}

static const char *cpu_kernel_name(const Program *program, int kernel) {
    return program->jobs[kernel].name;
}

static int cpu_dispatch_count(const Program *program) {
    return program->schedule->kernel_count;
}

// ---- Streams

static Status cpu_stream_create(Device *device, Stream **stream) {
    *stream = memory_zeroed(1, sizeof **stream);
    if (!*stream) {
        return fail_memory();
    }
    (*stream)->pool = device->pool;
    return TENON_OK;
}

static void cpu_stream_free(Stream *stream) {
    if (!stream) {
        return;
    }
    for (int at = 0; at < stream->block_count; at++) {
        memory_free(stream->blocks[at].memory);
    }
    memory_free(stream->blocks);
    memory_free(stream->scratch.memory);
    memory_free(stream->tables.memory);
    memory_free(stream);
}

static Status room_reserve(Room *room, size_t count, size_t size) {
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

static Status reserve_blocks(Stream *stream, const Schedule *schedule) {
    if (schedule->block_count > stream->block_count) {
        Room *blocks = memory_zeroed((size_t)schedule->block_count, sizeof *blocks);
        if (!blocks) {
            return fail_memory();
        }
        for (int at = 0; at < stream->block_count; at++) {
            blocks[at] = stream->blocks[at];
        }
        memory_free(stream->blocks);
        stream->blocks = blocks;
        stream->block_count = schedule->block_count;
    }
    for (int at = 0; at < schedule->block_count; at++) {
        TRY(room_reserve(&stream->blocks[at], 1, schedule->block_bytes[at]));
    }
    return TENON_OK;
}

static void *buffer_address(const Stream *stream, const Execution *execution,
                            const Buffer *buffer) {
    switch (buffer->kind) {
    case BUFFER_INPUT:
        return execution->inputs[buffer->index];
    case BUFFER_OUTPUT:
        return execution->outputs[buffer->index];
    case BUFFER_WEIGHT:
        return buffer_weight(buffer, execution->turn);
    case BUFFER_LITERAL:
        return execution->program->schedule->literals + buffer->offset;
    default:
        return (uint8_t *)stream->blocks[buffer->index].memory + buffer->offset;
    }
}

static Status prepare_workers(Stream *stream, const Execution *execution) {
    const Program *program = execution->program;
    const Schedule *schedule = program->schedule;
    size_t count = (size_t)program->workers;
    TRY(reserve_blocks(stream, schedule));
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
    Worker *workers;
} Shift;

static void run_task(void *user, int64_t index, int worker) {
    const Shift *shift = user;
    shift->job->task(shift->job, &shift->workers[worker], index);
}

static Status run_job(const Stream *stream, const Job *job) {
    Shift shift = {job, stream->tables.memory};
    pool_run(job->threads > 1 ? stream->pool : NULL, job->task_count, run_task, &shift);
    if (job->conclude) {
        job->conclude(job, shift.workers);
    }
    for (int at = 0; at < job->threads; at++) {
        const Worker *worker = &shift.workers[at];
        if (worker->has_bad_index) {
            return fail(TENON_ERROR_ARGUMENT,
                        "index %" PRId64 " is out of range for an axis of size %" PRId64
                        " (check the indices or token ids among the inputs)",
                        worker->bad_index, worker->bad_extent);
        }
    }
    return TENON_OK;
}

static Status run_jobs(const Stream *stream, const Execution *execution) {
    const Program *program = execution->program;
    for (int at = 0; at < program->schedule->kernel_count; at++) {
        uint64_t start = execution->times ? clock_ns() : 0;
        TRY(run_job(stream, &program->jobs[at]));
        if (execution->times) {
            execution->times[at] = (KernelTime){start, clock_ns()};
        }
    }
    return TENON_OK;
}

static Status cpu_execute(Stream *stream, const Execution *execution) {
    TRY(prepare_workers(stream, execution));
    Pool *pool = execution->program->workers > 1 ? stream->pool : NULL;
    pool_hold(pool, true);
    Status status = run_jobs(stream, execution);
    pool_hold(pool, false);
    return status;
}

const Provider cpu_provider = {
    .name = "cpu",
    .is_host = true,
    .takes_turns = true,
    .open = cpu_open,
    .close = cpu_close,
    .declines = cpu_declines,
    .pack = cpu_pack,
    .pack_inputs = cpu_pack_inputs,
    .compile = cpu_compile,
    .program_free = cpu_program_free,
    .kernel_name = cpu_kernel_name,
    .dispatch_count = cpu_dispatch_count,
    .stream_create = cpu_stream_create,
    .stream_free = cpu_stream_free,
    .execute = cpu_execute,
};
