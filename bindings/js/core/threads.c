// The pool's threads, each in a worker that src/core/threads.ts starts. They run only kernels,
// which neither allocate nor call JavaScript, and they last as long as the module.
#include <errno.h>
#include <stdatomic.h>

#include "base/os/platform.h"
#include "imports.h"

enum { STACK_BYTES = 512 * 1024 };

typedef struct Thread {
    uint8_t stack[STACK_BYTES]; // which grows down from the next field
    void *(*work)(void *);
    void *argument;
    _Alignas(MEMORY_ALIGNMENT) uint8_t locals[];
} Thread;

// The worker sets its stack pointer to `stack_top`, and its thread-local block to `locals`.
IMPORT("host", "spawn") void host_spawn(Thread *thread, void *stack_top, void *locals);

#ifdef __wasm__
#define LOCALS_BYTES __builtin_wasm_tls_size()
#else
#define LOCALS_BYTES 0
#endif

static atomic_bool has_trapped;

// It does not wait for the worker. Until that is up, and if it never is, others take its share.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int pthread_create(pthread_t *handle, const pthread_attr_t *attributes, void *(*work)(void *),
                   void *argument) {
    (void)attributes;
    Thread *thread = memory_allocate(sizeof *thread + LOCALS_BYTES);
    if (!thread) {
        return ENOMEM;
    }
    thread->work = work;
    thread->argument = argument;
    *handle = (pthread_t)thread;
    host_spawn(thread, thread->stack + STACK_BYTES, thread->locals);
    return 0;
}

TENON_API void js_thread_run(Thread *thread) {
    thread->work(thread->argument);
}

TENON_API void js_thread_trapped(void) {
    has_trapped = true;
}

// The package only polls, so nothing waits but the pool, which spins. The task of a thread that
// trapped would never end.
void sleep_us(unsigned microseconds) {
    (void)microseconds;
    if (has_trapped) {
        __builtin_trap();
    }
}

// A context has more threads only if JavaScript asks for them.
int core_count(void) {
    return 1;
}
