// Compiles a schedule into jobs, one for each kernel.
#include "providers/cpu/device.h"
#include "providers/cpu/kernels/classical.h"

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
                                                      [PRIM_GROUPED_MATMUL] = plan_matmul,
                                                      [PRIM_CONV] = plan_window,
                                                      [PRIM_POOL] = plan_window,
                                                      [PRIM_ATTENTION] = plan_attention,
                                                      [PRIM_RECURRENCE] = plan_recurrence,
                                                      [PRIM_TREES] = plan_trees,
                                                      [PRIM_COUPLE] = plan_couple,
                                                      [PRIM_SUPPRESS] = plan_suppress};
    if (kernel->primitive == PRIM_REDUCE && (kernel->attributes.rows.reduction == REDUCE_ARG_MIN ||
                                             kernel->attributes.rows.reduction == REDUCE_ARG_MAX)) {
        return plan_order;
    }
    if (kernel->kind == GEMM_INT8 && kernel->primitive != PRIM_RECURRENCE) {
        return plan_int8_gemm;
    }
    return kernel->kind == GEMM_WINOGRAD ? plan_winograd : planners[kernel->primitive];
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

void cpu_program_free(Device *device, Program *program) {
    (void)device;
    if (program) {
        Arena arena = program->arena;
        arena_free(&arena);
    }
}

Status cpu_compile(Device *device, const Schedule *schedule, Progress progress, Program **result) {
    (void)progress;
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
