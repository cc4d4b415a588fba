// Stands in for libvulkan.so.1. It forwards to the real loader, which SHIM_LOADER names, until it
// plays a driver's reset. From then on the newest device read_backs VK_ERROR_DEVICE_LOST.
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { VK_SUCCESS = 0, VK_ERROR_DEVICE_LOST = -4 };

typedef void (*Function)(void);
typedef Function (*Lookup)(void *handle, const char *name);

// The loader starts a device and its queues with the same pointer, which so names the device.
static void *_Atomic newest;
static void *_Atomic lost;
static atomic_int submit_count;
static atomic_int submits_left;
static atomic_int queries_after_submit;
static atomic_int queries_left;

static void *key_of(void *handle) {
    return *(void **)handle;
}

static bool counts_down(atomic_int *countdown) {
    return *countdown > 0 && atomic_fetch_sub(countdown, 1) == 1;
}

// ---- For the tests

void shim_reset(void) {
    lost = newest;
}

// Counting from 1, the reset comes at this submit, or else at this query of progress after it.
// Submit 0 calls it off.
void shim_reset_at(int submit, int query) {
    queries_left = 0;
    queries_after_submit = query;
    submits_left = submit;
}

int shim_submit_count(void) {
    return submit_count;
}

bool shim_has_reset(void) {
    return lost == newest;
}

// ---- Vulkan

static Lookup real_device_lookup;
static int (*real_create_device)(void *adapter, const void *info, const void *heap, void **device);
static int (*real_submit)(void *queue, uint32_t count, const void *submits, uint64_t fence);
static int (*real_counter)(void *device, uint64_t semaphore, uint64_t *value);
static int (*real_fence_status)(void *device, uint64_t fence);
static int (*real_wait_semaphores)(void *device, const void *info, uint64_t timeout);
static int (*real_wait_queue)(void *queue);

static int create_device(void *adapter, const void *info, const void *heap, void **device) {
    int result = real_create_device(adapter, info, heap, device);
    if (result == VK_SUCCESS) {
        newest = key_of(*device);
        lost = lost == newest ? NULL : lost; // a new device may lie where the lost one did
    }
    return result;
}

static int submit(void *queue, uint32_t count, const void *submits, uint64_t fence) {
    submit_count++;
    if (counts_down(&submits_left)) {
        queries_left = queries_after_submit;
        lost = queries_left == 0 ? newest : lost;
    }
    return key_of(queue) == lost ? VK_ERROR_DEVICE_LOST : real_submit(queue, count, submits, fence);
}

static int answer_query(void *device, int result) {
    if (counts_down(&queries_left)) {
        shim_reset();
    }
    return key_of(device) == lost ? VK_ERROR_DEVICE_LOST : result;
}

static int counter(void *device, uint64_t semaphore, uint64_t *value) {
    return answer_query(device, real_counter(device, semaphore, value));
}

static int fence_status(void *device, uint64_t fence) {
    return answer_query(device, real_fence_status(device, fence));
}

// A wait on a lost device may succeed or fail. It does wait, since the real driver still works.
static int answer_wait(void *handle, int result) {
    return key_of(handle) == lost && getenv("SHIM_FAILS_WAITS") ? VK_ERROR_DEVICE_LOST : result;
}

static int wait_semaphores(void *device, const void *info, uint64_t timeout) {
    return answer_wait(device, real_wait_semaphores(device, info, timeout));
}

static int wait_queue(void *queue) {
    return answer_wait(queue, real_wait_queue(queue));
}

static Function device_lookup(void *device, const char *name);

static Function intercept(const char *name, Function real) {
    static const struct {
        const char *name;
        Function ours;
        void *real;
    } table[] = {{"vkGetDeviceProcAddr", (Function)device_lookup, (void *)&real_device_lookup},
                 {"vkCreateDevice", (Function)create_device, (void *)&real_create_device},
                 {"vkQueueSubmit", (Function)submit, (void *)&real_submit},
                 {"vkGetSemaphoreCounterValue", (Function)counter, (void *)&real_counter},
                 {"vkGetFenceStatus", (Function)fence_status, (void *)&real_fence_status},
                 {"vkWaitSemaphores", (Function)wait_semaphores, (void *)&real_wait_semaphores},
                 {"vkQueueWaitIdle", (Function)wait_queue, (void *)&real_wait_queue}};
    for (size_t index = 0; real && index < sizeof table / sizeof *table; index++) {
        if (strcmp(name, table[index].name) == 0) {
            memcpy(table[index].real, (const void *)&real, sizeof real);
            return table[index].ours;
        }
    }
    return real;
}

static Function device_lookup(void *device, const char *name) {
    return intercept(name, real_device_lookup(device, name));
}

// NOLINTNEXTLINE(readability-identifier-naming): the name is Vulkan's.
Function vkGetInstanceProcAddr(void *instance, const char *name) {
    // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the test names the loader.
    void *loader = dlopen(getenv("SHIM_LOADER"), RTLD_NOW);
    Lookup lookup = (Lookup)dlsym(loader, "vkGetInstanceProcAddr");
    return intercept(name, lookup(instance, name));
}
