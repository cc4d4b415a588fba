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

static void give_up_units(WebDevice *device) {
    if (atomic_exchange(&device->shared.hardware.uses_units, false)) {
        log_message(TENON_LOG_WARNING, "the matrix units of %s are not used: %s", device->base.name,
                    tenon_last_error());
    }
}

Status web_compile(Device *device, const Schedule *schedule, Progress progress, Program **program) {
    bool may_use_units = shader_device(device)->hardware.uses_units;
    TRY(memory_flush_writes(web_device(device)));
    Status status = program_compile(device, schedule, NULL, progress, program);
    if (status == TENON_ERROR_DEVICE && may_use_units && !device->is_lost) {
        give_up_units(web_device(device));
        status = program_compile(device, schedule, NULL, progress, program);
    }
    if (status == TENON_OK && (*program)->uses_units) {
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

// No run has used the program yet, so it can be compiled again in place, with portable kernels.
static Status make_portable(WebDevice *device, Program *program) {
    Program *portable = NULL;
    give_up_units(device);
    TRY(program_compile(&device->base, program->schedule, NULL, (Progress){0}, &portable));
    Arena arena = program->arena;
    Text uniforms = program->uniforms;
    program->arena = portable->arena;
    program->uniforms = portable->uniforms;
    program->routines = portable->routines;
    program->dispatch_count = portable->dispatch_count;
    portable->arena = arena;
    portable->uniforms = uniforms;
    program_free(&device->base, portable);
    program->uses_units = false;
    return TENON_OK;
}

static Status settle_units(WebDevice *device, Program *program) {
    if (!program->uses_units || program->is_ready) {
        return TENON_OK;
    }
    Status status = device->shared.hardware.uses_units ? units_check(device) : TENON_ERROR_DEVICE;
    status = status == TENON_OK ? program_pipelines_status(program) : status;
    program->is_ready = status == TENON_OK;
    return status == TENON_ERROR_DEVICE && !device->base.is_lost ? make_portable(device, program)
                                                                 : status;
}

Status web_program_status(Device *device, const Program *given) {
    WebDevice *web = web_device(device);
    Program *program = (Program *)given;
    if (program->is_ready) {
        return TENON_OK;
    }
    if (program->uses_units) {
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
