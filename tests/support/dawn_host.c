// Native Dawn in the place of wgpu-native, for the hosts in tests/runtime/api/ and examples/.
// dawn_library.py writes dawn_functions.h, which says where Dawn's functions lie in its module.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <wgpu.h>

#include "dawn_functions.h"

enum { MOST_FEATURES = 32 };

// The module is Python's, but none of its code that calls Python runs.
#define X(name) char name;
PYTHON_SYMBOLS(X)
#undef X

#define X(name, offset) __attribute__((used)) static void *dawn_##name;
DAWN_FUNCTIONS(X)
#undef X

// A jump passes any arguments on.
#define X(name)                                                                                    \
    __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": jmp *dawn_" #name     \
            "(%rip)");
UNCHANGED_FUNCTIONS(X)
#undef X

#define DAWN(name) ((__typeof__(&(name)))dawn_##name)

__attribute__((constructor)) static void load_dawn(void) {
    void *module = dlopen(DAWN_MODULE, RTLD_LAZY);
    struct link_map *map = NULL;
    if (!module || dlinfo(module, RTLD_DI_LINKMAP, (void *)&map) != 0) {
        fprintf(stderr, "%s\n", dlerror());
        exit(EXIT_FAILURE);
    }
#define X(name, offset) dawn_##name = (char *)map->l_addr + (offset);
    DAWN_FUNCTIONS(X)
#undef X
}

// ---- What differs from wgpu-native. A process has one host at a time.

static WGPUInstance instance;

// The descriptor has only wgpu-native's choice of backends.
WGPUInstance wgpuCreateInstance(const WGPUInstanceDescriptor *descriptor) {
    (void)descriptor;
    instance = DAWN(wgpuCreateInstance)(NULL);
    return instance;
}

WGPUFuture wgpuAdapterRequestDevice(WGPUAdapter adapter, const WGPUDeviceDescriptor *descriptor,
                                    WGPURequestDeviceCallbackInfo callback) {
    WGPUFeatureName features[MOST_FEATURES] = {(WGPUFeatureName)THREADS_FEATURE};
    WGPUDeviceDescriptor for_threads = *descriptor;
    for (size_t at = 0; at < descriptor->requiredFeatureCount; at++) {
        features[at + 1] = descriptor->requiredFeatures[at];
    }
    for_threads.requiredFeatures = features;
    for_threads.requiredFeatureCount++;
    return DAWN(wgpuAdapterRequestDevice)(adapter, &for_threads, callback);
}

static void on_work_done(WGPUQueueWorkDoneStatus status, WGPUStringView message, void *is_done,
                         void *unused) {
    (void)status, (void)message, (void)unused;
    *(atomic_bool *)is_done = true;
}

// The hosts always wait.
WGPUBool wgpuDevicePoll(WGPUDevice device, WGPUBool wait, const WGPUSubmissionIndex *index) {
    (void)wait, (void)index;
    atomic_bool is_done = false;
    WGPUQueue queue = wgpuDeviceGetQueue(device);
    wgpuQueueOnSubmittedWorkDone(
        queue, (WGPUQueueWorkDoneCallbackInfo){NULL, WGPUCallbackMode_AllowProcessEvents,
                                               on_work_done, (void *)&is_done, NULL});
    while (!is_done) {
        wgpuInstanceProcessEvents(instance);
    }
    wgpuQueueRelease(queue);
    return true;
}
