// Compiles a program's WGSL into the device layer's pipelines.
#include <stdio.h>

#include "providers/webgpu/device.h"

static Status compile(Device *device, Recipe *recipe) {
    const GpuLayout *given = recipe->layout;
    GpuLayout layout = given ? *given
                             : (GpuLayout){GPU_COMPUTE, recipe->buffer_count + 1, 0,
                                           recipe->writable << 1U, false};
    GpuPipeline *pipeline = NULL;
    char label[48];
    snprintf(label, sizeof label, "tenon %s", recipe->name);
    Status status =
        gpu_pipeline_create(web_device(device)->gpu, label, recipe->source.data, layout, &pipeline);
    recipe->pipeline = pipeline;
    return status;
}

static void release(Device *device, void *pipeline) {
    gpu_pipeline_release(web_device(device)->gpu, pipeline);
}

const ShaderBackend web_backend = {.suffix = ".wgsl",
                                   .word_alignment = WEBGPU_ALIGNMENT,
                                   .most_groups = INT32_MAX - GRID_WIDTH,
                                   .errors_stray = true,
                                   .compile = compile,
                                   .release = release};

// Lowers the device's use of the units from `failed`, unless that has happened already.
static void step_down(WebDevice *device, UnitUse failed, UnitUse next) {
    if (atomic_compare_exchange_strong(&device->shared.hardware.unit_use, &failed, next) &&
        next == UNITS_UNUSED) {
        log_message(TENON_LOG_WARNING, "the matrix units of %s are not used: %s", device->base.name,
                    tenon_last_error());
    }
}

Status web_compile(Device *device, const Schedule *schedule, Progress progress, Program **program) {
    UnitUse use = shader_device(device)->hardware.unit_use;
    TRY(memory_flush_writes(web_device(device)));
    Status status = units_check_compile_beside(web_device(device), schedule, progress, program);
    if (status == TENON_ERROR_DEVICE && use != UNITS_UNUSED && !device->is_lost) {
        step_down(web_device(device), use, UNITS_UNUSED);
        status = program_compile(device, schedule, NULL, progress, program);
    }
    if (status == TENON_OK && (*program)->unit_use != UNITS_UNUSED) {
        web_program_status(device, *program); // starts the check, and a run asks for its result
    }
    return status;
}

Status program_pipelines_status(const Program *program) {
    for (int index = 0; index < program->schedule->kernel_count; index++) {
        const Routine *routine = &program->routines[index];
        for (int at = 0; at < routine->launch_count; at++) {
            Status status = gpu_pipeline_status(routine->launches[at].pipeline);
            if (status != TENON_OK && status != TENON_PENDING) {
                schedule_blame(program->schedule, &program->schedule->kernels[index], 0);
            }
            TRY(status);
        }
    }
    return TENON_OK;
}

// No run has used the program yet, so it can be compiled again in place.
static Status compile_again(WebDevice *device, Program *program) {
    Program *again = NULL;
    TRY(program_compile(&device->base, program->schedule, NULL, (Progress){0}, &again));
    Arena arena = program->arena;
    Text uniforms = program->uniforms;
    program->arena = again->arena;
    program->uniforms = again->uniforms;
    program->routines = again->routines;
    program->dispatch_count = again->dispatch_count;
    again->arena = arena;
    again->uniforms = uniforms;
    program->unit_use = again->unit_use;
    program_free(&device->base, again);
    return TENON_OK;
}

static Status settle_units(WebDevice *device, Program *program) {
    while (program->unit_use != UNITS_UNUSED && !program->is_ready) {
        UnitUse use = device->shared.hardware.unit_use;
        if (program->unit_use > use) {
            TRY(compile_again(device, program));
            continue;
        }
        Status check = units_check(device);
        Status status = check == TENON_OK ? program_pipelines_status(program) : check;
        if (status != TENON_ERROR_DEVICE || device->base.is_lost) {
            program->is_ready = status == TENON_OK;
            return status;
        }
        step_down(device, use, check == TENON_OK ? UNITS_UNUSED : use - 1);
    }
    return TENON_OK;
}

Status web_program_status(Device *device, const Program *given) {
    WebDevice *web = web_device(device);
    Program *program = (Program *)given;
    if (program->is_ready) {
        return TENON_OK;
    }
    if (program->unit_use != UNITS_UNUSED) {
        if (!mutex_try_lock(&web->checking)) {
            return TENON_PENDING;
        }
        Status status = settle_units(web, program);
        mutex_unlock(&web->checking);
        TRY(status);
    }
    TRY(program_pipelines_status(program));
    program->is_ready = true;
    return TENON_OK;
}
