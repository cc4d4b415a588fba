// Compiles a schedule, giving cuBLASLt and cuDNN the kernels that suit them.
#include "providers/cuda/library.h"

typedef struct Offloader {
    CudaDevice *device;
    Arena arena;
    Table calls;     // the first of each problem, whose plan the later ones share
    Kernel finisher; // of the kernel in hand
} Offloader;

// Sizes that vary are not worth timing.
static Status plan_once(Offloader *offloader, const Kernel *kernel, Call *call) {
    Hash key = {0};
    hash_bytes(&key, &call->problem, sizeof call->problem);
    const Call *first = table_find(&offloader->calls, key);
    if (first) {
        call->plan = first->plan;
        return TENON_OK;
    }
    if (!table_put(&offloader->calls, key, call)) {
        return fail_memory();
    }
    call->owns_plan = true;
    return call_plan(offloader->device, call, !kernel->sizes_vary);
}

// A library that will not take the epilogue may still take the bare GEMM.
static Status find_call(Offloader *offloader, Program *program, const Kernel *kernel,
                        Routine *routine) {
    for (int may_fuse = 1; may_fuse >= 0 && !routine->call; may_fuse--) {
        Call described;
        if (!call_describe(offloader->device, program->schedule, kernel, may_fuse, &described)) {
            return TENON_OK;
        }
        Call *call = arena_copy(&program->arena, &described, sizeof described);
        TRY(call ? plan_once(offloader, kernel, call) : fail_memory());
        routine->call = call->plan ? call : NULL;
    }
    return TENON_OK;
}

static Status offer(void *user, Program *program, Job *job, Routine *routine) {
    Offloader *offloader = user;
    const Kernel *kernel = job->kernel;
    TRY(find_call(offloader, program, kernel, routine));
    const Call *call = routine->call;
    if (!call) {
        return TENON_OK;
    }
    routine->name = call->library->name;
    job->kernel = call->is_complete ? NULL : &offloader->finisher;
    return call->is_complete || call_finisher(call, kernel, &offloader->arena, &offloader->finisher)
               ? TENON_OK
               : fail_memory();
}

Status cuda_compile(Device *base, const Schedule *schedule, Progress progress, Program **program) {
    Offloader offloader = {.device = cuda_device(base)};
    TRY(cuda_enter(offloader.device));
    Status status = program_compile(base, schedule, &(Offload){.offer = offer, .user = &offloader},
                                    progress, program);
    table_free(&offloader.calls);
    arena_free(&offloader.arena);
    return cuda_leave(offloader.device, status);
}

void cuda_program_free(Device *base, Program *program) {
    CudaDevice *device = cuda_device(base);
    for (int index = 0; program->routines && index < program->schedule->kernel_count; index++) {
        const Call *call = program->routines[index].call;
        if (call && call->owns_plan) {
            bool is_entered = cuda_enter_to_free(device);
            mutex_lock(&device->calling);
            call->library->free(device, call->plan);
            mutex_unlock(&device->calling);
            cuda_leave_if(device, is_entered);
        }
    }
    program_free(base, program);
}
