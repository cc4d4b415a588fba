// Compiles a program's WGSL into the device layer's pipelines.
#include <stdio.h>

#include "providers/webgpu/device.h"

static Status compile(Device *device, Recipe *recipe) {
    const GpuLayout *given = recipe->layout;
    GpuLayout layout =
        given ? *given
              : (GpuLayout){GPU_COMPUTE, recipe->buffer_count + 1, 0, recipe->writable << 1U};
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

Status web_compile(Device *device, const Schedule *schedule, Progress progress, Program **program) {
    TRY(memory_flush_writes(web_device(device)));
    return program_compile(device, schedule, NULL, progress, program);
}

Status web_program_status(Device *device, const Program *program) {
    (void)device;
    for (int index = 0; index < program->schedule->kernel_count && !program->is_ready; index++) {
        const Routine *routine = &program->routines[index];
        for (int at = 0; at < routine->launch_count; at++) {
            Status status = gpu_pipeline_status(routine->launches[at].pipeline);
            if (status != TENON_OK && status != TENON_PENDING) {
                schedule_blame(program->schedule, &program->schedule->kernels[index], 0);
            }
            TRY(status);
        }
    }
    ((Program *)program)->is_ready = true;
    return TENON_OK;
}
