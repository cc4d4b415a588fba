// Compiles a schedule into calls of the libraries and launches of generated kernels.
#include "providers/cuda/program.h"

#include <string.h>

typedef struct Compiler {
    CudaDevice *device;
    Program *program;
    Arena arena;
    Table wanted; // the keys of the recipes
    Table calls;  // the first of each problem
    LIST(Recipe) recipes;
    Shader shaders[MAX_LAUNCHES];
} Compiler;

static Status want_module(Compiler *compiler, const Kernel *kernel, const Shader *shader,
                          const bool *is_argument, Hash key) {
    if (table_find(&compiler->wanted, key)) {
        return TENON_OK;
    }
    Recipe recipe = {.key = key, .name = shader->key.name, .kernel = kernel};
    if (!LIST_PUSH(&compiler->arena, &compiler->recipes, recipe) ||
        !table_put(&compiler->wanted, key, compiler)) {
        return fail_memory();
    }
    return shader_print(&cuda_language, shader, is_argument,
                        &compiler->recipes.items[compiler->recipes.count - 1].source);
}

static Status add_launch(Compiler *compiler, const Kernel *kernel, const Shader *shader,
                         Launch *launch) {
    const KernelKey *key = &shader->key;
    Arena *arena = &compiler->program->arena;
    bool is_argument[MAX_WORDS];
    if (shader->groups > INT32_MAX) {
        return fail(TENON_ERROR_UNSUPPORTED, "its kernel is too large for a CUDA grid");
    }
    cuda_find_arguments(shader, is_argument);
    *launch = (Launch){
        .key = cuda_hash(shader, is_argument),
        .groups = (unsigned)shader->groups,
        .threads = (unsigned)shader->threads,
        .buffers = arena_copy(arena, shader->buffers, (size_t)key->binding_count * sizeof(int)),
        .buffer_count = key->binding_count,
        .words = ARENA_NEW(arena, uint32_t, key->word_count)};
    if (!launch->buffers || !launch->words) {
        return fail_memory();
    }
    for (int word = 0; word < key->word_count; word++) {
        if (is_argument[word]) {
            launch->words[launch->word_count++] = shader->words[word];
        }
    }
    launch->module = module_find(compiler->device, launch->key);
    return launch->module ? TENON_OK
                          : want_module(compiler, kernel, shader, is_argument, launch->key);
}

// Sizes that vary are not worth timing.
static Status plan_once(Compiler *compiler, const Kernel *kernel, Call *call) {
    Program *program = compiler->program;
    Hash key = {0};
    hash_bytes(&key, &call->problem, sizeof call->problem);
    const Call *first = table_find(&compiler->calls, key);
    if (first) {
        call->plan = first->plan;
        return TENON_OK;
    }
    if (!LIST_PUSH(&program->arena, &program->planned, call) ||
        !table_put(&compiler->calls, key, call)) {
        return fail_memory();
    }
    return call_plan(compiler->device, call, !kernel->sizes_vary);
}

// A library that will not take the epilogue may still take the bare product.
static Status find_call(Compiler *compiler, const Kernel *kernel, Routine *routine) {
    for (int may_fuse = 1; may_fuse >= 0 && !routine->call; may_fuse--) {
        Call described;
        if (!call_describe(compiler->device, compiler->program->schedule, kernel, may_fuse,
                           &described)) {
            return TENON_OK;
        }
        Call *call = arena_copy(&compiler->program->arena, &described, sizeof described);
        TRY(call ? plan_once(compiler, kernel, call) : fail_memory());
        routine->call = call->plan ? call : NULL;
    }
    return TENON_OK;
}

static Status add_routine(Compiler *compiler, const Kernel *kernel, Routine *routine) {
    Kernel finisher;
    Job job = {&compiler->device->hardware, compiler->program->schedule, kernel, compiler->shaders,
               0};
    TRY(find_call(compiler, kernel, routine));
    if (routine->call && !routine->call->is_complete) {
        TRY(call_finisher(routine->call, kernel, &compiler->arena, &finisher) ? TENON_OK
                                                                              : fail_memory());
        job.kernel = &finisher;
    }
    if (!routine->call || !routine->call->is_complete) {
        cuda_translate(&job, compiler->device->cores);
    }
    routine->name = routine->call ? routine->call->library->name : job.shaders[0].key.name;
    routine->is_mirror = kernel_is_mirror(kernel);
    routine->launch_count = job.count;
    compiler->program->dispatch_count += job.count + (routine->call != NULL);
    for (int at = 0; at < job.count; at++) {
        TRY(add_launch(compiler, kernel, &job.shaders[at], &routine->launches[at]));
    }
    return TENON_OK;
}

static Status compile(Compiler *compiler, tenon_progress progress, void *user) {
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
    const Recipe *culprit = NULL;
    Status status = modules_compile(compiler->device, compiler->recipes.items,
                                    compiler->recipes.count, progress, user, &culprit);
    if (culprit) {
        schedule_blame(schedule, culprit->kernel, 0);
    }
    for (int index = 0; index < schedule->kernel_count && compiler->recipes.count; index++) {
        for (int at = 0; at < program->routines[index].launch_count; at++) {
            Launch *launch = &program->routines[index].launches[at];
            launch->module = module_find(compiler->device, launch->key);
        }
    }
    return status;
}

Status cuda_compile(Device *base, const Schedule *schedule, tenon_progress progress, void *user,
                    Program **program) {
    CudaDevice *device = cuda_device(base);
    Program *made = memory_zeroed(1, sizeof *made);
    Compiler *compiler = memory_allocate(sizeof *compiler);
    if (!made || !compiler) {
        memory_free(made);
        memory_free(compiler);
        return fail_memory();
    }
    *made = (Program){.schedule = schedule, .serial = ++device->next_serial};
    memset(compiler, 0, offsetof(Compiler, shaders));
    compiler->device = device;
    compiler->program = made;
    Status status = cuda_enter(device);
    if (status == TENON_OK) {
        status = cuda_leave(device, compile(compiler, progress, user));
    }
    for (int index = 0; index < compiler->recipes.count; index++) {
        text_free(&compiler->recipes.items[index].source);
        text_free(&compiler->recipes.items[index].code);
    }
    table_free(&compiler->wanted);
    table_free(&compiler->calls);
    arena_free(&compiler->arena);
    memory_free(compiler);
    if (status != TENON_OK) {
        cuda_program_free(base, made);
        return status;
    }
    *program = made;
    return TENON_OK;
}

void cuda_program_free(Device *base, Program *program) {
    CudaDevice *device = cuda_device(base);
    bool is_entered = program->planned.count > 0 && cuda_enter_to_free(device);
    mutex_lock(&device->calling);
    for (int index = 0; index < program->planned.count; index++) {
        program->planned.items[index]->library->free(device, program->planned.items[index]->plan);
    }
    mutex_unlock(&device->calling);
    cuda_leave_if(device, is_entered);
    arena_free(&program->arena);
    memory_free(program);
}
