// Compiles a schedule into launches: their pipelines, grids and uniforms.
#include <string.h>

#include "providers/webgpu/device.h"

typedef struct Compiler {
    WebDevice *device;
    Program *program;
    Arena arena;
    Table wanted; // the keys of the recipes
    LIST(Recipe) recipes;
    Shader shaders[MAX_LAUNCHES];
} Compiler;

static Status want_pipeline(Compiler *compiler, const Kernel *kernel, const Shader *shader,
                            Hash hash) {
    const KernelKey *key = &shader->key;
    if (table_find(&compiler->wanted, hash)) {
        return TENON_OK;
    }
    Recipe recipe = {
        .key = hash,
        .name = key->name,
        .layout = {key->has_checks ? GPU_COMPUTE_CHECKED : GPU_COMPUTE, key->binding_count + 1, 0},
        .kernel = kernel};
    bool is_listed = LIST_PUSH(&compiler->arena, &compiler->recipes, recipe);
    if (!is_listed || !table_put(&compiler->wanted, hash, compiler)) {
        return fail_memory();
    }
    return shader_print(&wgsl_language, shader, NULL,
                        &compiler->recipes.items[compiler->recipes.count - 1].source);
}

static Status add_launch(Compiler *compiler, const Kernel *kernel, const Shader *shader,
                         Launch *launch) {
    static const char padding[WEBGPU_ALIGNMENT] = {0};
    const KernelKey *key = &shader->key;
    Program *program = compiler->program;
    if (key->binding_count > compiler->device->base.limits.operands + 1 ||
        shader->groups > INT32_MAX - GRID_WIDTH) {
        return fail(TENON_ERROR_UNSUPPORTED, "its kernel is too large for this GPU device");
    }
    size_t bytes = (size_t)key->word_count * WORD_BYTES;
    *launch = (Launch){
        .key = kernel_key_hash(key),
        .work = {.uniform_offset = (uint32_t)(program->uniform_start + program->uniforms.length),
                 .grid = {(uint32_t)min_i64(shader->groups, GRID_WIDTH),
                          (uint32_t)ceil_div(shader->groups, GRID_WIDTH)}},
        .uniform_bytes = (uint32_t)round_up((int64_t)bytes, WEBGPU_ALIGNMENT),
        .buffer_count = key->binding_count};
    memcpy(launch->buffers, shader->buffers, (size_t)key->binding_count * sizeof(int));
    text_append(&program->uniforms, (const char *)shader->words, bytes);
    text_append(&program->uniforms, padding, launch->uniform_bytes - bytes);
    program->launch_count++;
    launch->work.pipeline = pipeline_find(compiler->device, launch->key);
    return launch->work.pipeline ? TENON_OK : want_pipeline(compiler, kernel, shader, launch->key);
}

static Status translate(Compiler *compiler) {
    Program *program = compiler->program;
    const Schedule *schedule = program->schedule;
    for (int index = 0; index < schedule->kernel_count; index++) {
        Job job = {&compiler->device->hardware, schedule, &schedule->kernels[index],
                   compiler->shaders, 0};
        Routine *routine = &program->routines[index];
        wgsl_translate(&job);
        routine->name = job.shaders[0].key.name;
        routine->is_mirror = kernel_is_mirror(job.kernel);
        routine->launch_count = job.count;
        for (int at = 0; at < job.count; at++) {
            Status status =
                add_launch(compiler, job.kernel, &job.shaders[at], &routine->launches[at]);
            if (status != TENON_OK) {
                schedule_blame(schedule, job.kernel, 0);
                return status;
            }
        }
    }
    return program->uniforms.failed ? fail_memory() : TENON_OK;
}

static Status link_pipelines(Compiler *compiler, tenon_progress progress, void *user) {
    const Program *program = compiler->program;
    const Recipe *culprit = NULL;
    Status status = pipelines_compile(compiler->device, compiler->recipes.items,
                                      compiler->recipes.count, progress, user, &culprit);
    if (culprit) {
        schedule_blame(program->schedule, culprit->kernel, 0);
    }
    for (int index = 0; index < program->schedule->kernel_count && compiler->recipes.count;
         index++) {
        for (int at = 0; at < program->routines[index].launch_count; at++) {
            Launch *launch = &program->routines[index].launches[at];
            launch->work.pipeline = pipeline_find(compiler->device, launch->key);
        }
    }
    return status;
}

static Status compile(Compiler *compiler, tenon_progress progress, void *user) {
    TRY(memory_flush_writes(compiler->device));
    TRY(translate(compiler));
    return link_pipelines(compiler, progress, user);
}

Status program_compile(Device *device, const Schedule *schedule, tenon_progress progress,
                       void *user, Program **program) {
    Program *made = memory_zeroed(1, sizeof *made);
    Routine *routines = memory_zeroed((size_t)schedule->kernel_count, sizeof *routines);
    Compiler *compiler = memory_allocate(sizeof *compiler);
    if (!made || !routines || !compiler) {
        memory_free(made);
        memory_free(routines);
        memory_free(compiler);
        return fail_memory();
    }
    *made = (Program){.schedule = schedule,
                      .serial = ++web_device(device)->next_serial,
                      .routines = routines,
                      .uniform_start =
                          (size_t)round_up((int64_t)schedule->literal_bytes, WEBGPU_ALIGNMENT)};
    memset(compiler, 0, offsetof(Compiler, shaders));
    compiler->device = web_device(device);
    compiler->program = made;
    Status status = compile(compiler, progress, user);
    for (int index = 0; index < compiler->recipes.count; index++) {
        text_free(&compiler->recipes.items[index].source);
    }
    table_free(&compiler->wanted);
    arena_free(&compiler->arena);
    memory_free(compiler);
    if (status != TENON_OK) {
        program_free(device, made);
        return status;
    }
    *program = made;
    return TENON_OK;
}

Status program_status(Device *device, const Program *program) {
    (void)device;
    for (int index = 0; index < program->schedule->kernel_count && !program->is_ready; index++) {
        const Routine *routine = &program->routines[index];
        for (int at = 0; at < routine->launch_count; at++) {
            Status status = gpu_pipeline_status(routine->launches[at].work.pipeline);
            if (status != TENON_OK && status != TENON_PENDING) {
                schedule_blame(program->schedule, &program->schedule->kernels[index], 0);
            }
            TRY(status);
        }
    }
    ((Program *)program)->is_ready = true;
    return TENON_OK;
}

void program_free(Device *device, Program *program) {
    (void)device;
    text_free(&program->uniforms);
    memory_free(program->routines);
    memory_free(program);
}
