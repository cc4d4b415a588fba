// Compiles a schedule into launches: their pipelines, grids and uniforms.
#include "gpu/program.h"

#include <string.h>

typedef struct Compiler {
    Job job; // first, so that next_shader finds the rest
    ShaderDevice *device;
    const Offload *offload;
    Program *program;
    Arena arena;
    Table queued; // the keys of the recipes
    LIST(Recipe) recipes;
    // Of the kernel in hand:
    const Kernel *kernel;
    LIST(Launch) launches;
    const char *first_name; // of its launches
    Status status;
    bool is_open; // `shader` has begun, and is not yet among the launches
    Shader shader;
} Compiler;

static Status want_pipeline(Compiler *compiler, const Shader *shader, const bool *is_argument,
                            Hash key) {
    if (table_find(&compiler->queued, key)) {
        return TENON_OK;
    }
    Recipe recipe = {.key = key,
                     .name = shader->key.name,
                     .kernel = compiler->kernel,
                     .buffer_count = shader->key.binding_count,
                     .writable = shader->key.writable};
    if (!LIST_PUSH(&compiler->arena, &compiler->recipes, recipe) ||
        !table_put(&compiler->queued, key, compiler)) {
        return fail_memory();
    }
    return shader_print(compiler->device->hardware.dialect->language, shader, is_argument,
                        &compiler->recipes.items[compiler->recipes.count - 1].source);
}

// Returns how many bytes it has appended, with the padding.
static uint32_t append_uniforms(Text *uniforms, const Shader *shader, const bool *is_argument,
                                size_t alignment) {
    static const char padding[256] = {0};
    uint32_t words[MAX_WORDS];
    size_t count = 0;
    for (int word = 0; word < shader->key.word_count; word++) {
        if (!is_argument || is_argument[word]) {
            words[count++] = shader->words[word];
        }
    }
    size_t bytes = (size_t)round_up((int64_t)count * WORD_BYTES, (int64_t)alignment);
    text_append(uniforms, (const char *)words, count * WORD_BYTES);
    text_append(uniforms, padding, bytes - count * WORD_BYTES);
    return (uint32_t)bytes;
}

static Status add_launch(Compiler *compiler, const Shader *shader, Launch *launch) {
    const ShaderBackend *backend = compiler->device->backend;
    Program *program = compiler->program;
    int buffer_count = shader->key.binding_count;
    if (buffer_count > compiler->device->most_buffers || shader->groups > backend->most_groups) {
        return fail(TENON_ERROR_UNSUPPORTED, "its kernel is too large for this GPU device");
    }
    if (shader->key.directives && program->unit_use != UNITS_USED_AND_ROUNDING) {
        program->unit_use = shader->key.rounds_natively ? UNITS_USED_AND_ROUNDING : UNITS_USED;
    }
    bool chosen[MAX_WORDS];
    bool *is_argument = backend->choose_arguments ? chosen : NULL;
    *launch = (Launch){
        .key = is_argument ? backend->choose_arguments(shader, is_argument)
                           : kernel_key_hash(&shader->key),
        .groups = (uint32_t)shader->groups,
        .threads = (uint32_t)shader->threads,
        .buffers = arena_copy(&program->arena, shader->buffers, (size_t)buffer_count * sizeof(int)),
        .buffer_count = buffer_count,
        .writable = shader->key.writable,
        .uniform_offset = (uint32_t)program->uniforms.length};
    launch->uniform_bytes =
        append_uniforms(&program->uniforms, shader, is_argument, backend->word_alignment);
    if (!launch->buffers || program->uniforms.failed) {
        return fail_memory();
    }
    launch->pipeline = pipeline_find(compiler->device, launch->key);
    return launch->pipeline ? TENON_OK : want_pipeline(compiler, shader, is_argument, launch->key);
}

static void close_shader(Compiler *compiler) {
    Launch launch;
    if (compiler->is_open && compiler->status == TENON_OK) {
        compiler->first_name =
            compiler->launches.count ? compiler->first_name : compiler->shader.key.name;
        compiler->status = add_launch(compiler, &compiler->shader, &launch);
        if (compiler->status == TENON_OK &&
            !LIST_PUSH(&compiler->arena, &compiler->launches, launch)) {
            compiler->status = fail_memory();
        }
    }
    compiler->is_open = false;
}

static Shader *next_shader(Job *job) {
    Compiler *compiler = (Compiler *)job;
    close_shader(compiler);
    compiler->is_open = true;
    return &compiler->shader;
}

static Status add_routine(Compiler *compiler, const Kernel *kernel, Routine *routine) {
    Program *program = compiler->program;
    const Offload *offload = compiler->offload;
    Job *job = &compiler->job;
    *job = (Job){&compiler->device->hardware, program->schedule, kernel, next_shader};
    compiler->kernel = kernel;
    compiler->launches.count = 0;
    TRY(offload && offload->offer ? offload->offer(offload->user, program, job, routine)
                                  : TENON_OK);
    if (job->kernel) {
        translate_kernel(job);
    }
    close_shader(compiler);
    TRY(compiler->status);
    int count = compiler->launches.count;
    routine->name = routine->call ? routine->name : compiler->first_name;
    routine->is_mirror = kernel_is_mirror(kernel);
    routine->launches = count ? arena_copy(&program->arena, compiler->launches.items,
                                           (size_t)count * sizeof(Launch))
                              : NULL;
    routine->launch_count = routine->launches ? count : 0;
    program->dispatch_count += count + (routine->call != NULL);
    return routine->launch_count == count ? TENON_OK : fail_memory();
}

static Status add_companion(Compiler *compiler) {
    const Offload *offload = compiler->offload;
    Job *job = &compiler->job;
    *job = (Job){.next_shader = next_shader};
    if (offload && offload->add_companion) {
        offload->add_companion(offload->user, compiler->program, job);
    }
    if (job->kernel) {
        compiler->kernel = job->kernel;
        translate_kernel(job);
        close_shader(compiler);
    }
    return compiler->status;
}

static Status compile(Compiler *compiler, Progress progress) {
    Program *program = compiler->program;
    const Schedule *schedule = program->schedule;
    program->routines = ARENA_NEW(&program->arena, Routine, schedule->kernel_count);
    if (!program->routines) {
        return fail_memory();
    }
    for (int index = 0; index < schedule->kernel_count; index++) {
        Status status = add_routine(compiler, &schedule->kernels[index], &program->routines[index]);
        if (status != TENON_OK) {
            schedule_blame(schedule, &schedule->kernels[index], 0);
            return status;
        }
    }
    TRY(add_companion(compiler));
    const Recipe *culprit = NULL;
    Status status = pipelines_compile(compiler->device, compiler->recipes.items,
                                      compiler->recipes.count, progress, &culprit);
    if (culprit) {
        schedule_blame(schedule, culprit->kernel, 0);
    }
    for (int index = 0; index < schedule->kernel_count && compiler->recipes.count; index++) {
        for (int at = 0; at < program->routines[index].launch_count; at++) {
            Launch *launch = &program->routines[index].launches[at];
            launch->pipeline = pipeline_find(compiler->device, launch->key);
        }
    }
    return status;
}

Status program_compile(Device *device, const Schedule *schedule, const Offload *offload,
                       Progress progress, Program **program) {
    Program *made = memory_zeroed(1, sizeof *made);
    Compiler *compiler = memory_allocate(sizeof *compiler);
    if (!made || !compiler) {
        memory_free(made);
        memory_free(compiler);
        return fail_memory();
    }
    made->schedule = schedule;
    made->serial = ++shader_device(device)->next_serial;
    memset(compiler, 0, offsetof(Compiler, shader));
    compiler->device = shader_device(device);
    compiler->offload = offload;
    compiler->program = made;
    Status status = compile(compiler, progress);
    for (int index = 0; index < compiler->recipes.count; index++) {
        text_free(&compiler->recipes.items[index].source);
    }
    table_free(&compiler->queued);
    arena_free(&compiler->arena);
    memory_free(compiler);
    if (status != TENON_OK) {
        device->provider->program->free(device, made);
        return status;
    }
    *program = made;
    return TENON_OK;
}

void program_free(Device *device, Program *program) {
    (void)device;
    text_free(&program->uniforms);
    arena_free(&program->arena);
    memory_free(program);
}

const char *program_kernel_name(const Program *program, int kernel) {
    return program->routines[kernel].name;
}

int program_dispatch_count(const Program *program) {
    return program->dispatch_count;
}

// ---- Running

Memory *bound_memory(const Bindings *bindings, const Kernel *kernel, int buffer) {
    const Execution *execution = bindings->execution;
    const Buffer *found = schedule_buffer(execution->program->schedule, kernel, buffer);
    switch (found->kind) {
    case BUFFER_INPUT:
        return bindings->inputs[found->index];
    case BUFFER_OUTPUT:
        return bindings->outputs[found->index];
    case BUFFER_WEIGHT:
        return buffer_weight(found, execution->layer);
    case BUFFER_LITERAL:
        return bindings->literals;
    case BUFFER_ERROR_WORD:
        return execution->error_words;
    default:
        return bindings->blocks[found->index];
    }
}

size_t bound_offset(const Bindings *bindings, int buffer) {
    return buffer == ERROR_WORD ? error_word_offset(bindings->execution->layer) : 0;
}

int launches_needed(const Bindings *bindings, int kernel) {
    const Program *program = bindings->execution->program;
    const Kernel *copy = &program->schedule->kernels[kernel];
    const Routine *routine = &program->routines[kernel];
    const int *buffers =
        routine->is_mirror && routine->launch_count ? routine->launches[0].buffers : NULL;
    bool is_in_place =
        buffers && program->schedule->buffers[buffers[1]].kind == BUFFER_INPUT &&
        bound_memory(bindings, copy, buffers[0]) == bound_memory(bindings, copy, buffers[1]);
    return is_in_place ? 0 : routine->launch_count;
}
