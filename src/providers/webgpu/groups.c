// The cache of bind groups. They bind whole memories, so a new plan over the same ones needs none.
#include <string.h>

#include "providers/webgpu/device.h"

enum { FIRST_CAPACITY = 2 };

// Keys whose groups went with another of their memories are dropped before the list grows.
static bool remember(const WebDevice *device, Memory *memory, Hash key) {
    if (memory->group_count == memory->group_capacity) {
        size_t kept = 0;
        for (size_t at = 0; at < memory->group_count; at++) {
            if (table_find(&device->groups, memory->groups[at])) {
                memory->groups[kept++] = memory->groups[at];
            }
        }
        Hash *roomy = memory_zeroed(2 * kept + FIRST_CAPACITY, sizeof *roomy);
        memory->group_count = kept;
        if (!roomy) {
            return false;
        }
        for (size_t at = 0; at < kept; at++) {
            roomy[at] = memory->groups[at];
        }
        memory_free(memory->groups);
        memory->groups = roomy;
        memory->group_capacity = 2 * kept + FIRST_CAPACITY;
    }
    memory->groups[memory->group_count++] = key;
    return true;
}

// `group` becomes the one that is kept, which another thread may have made first.
static Status keep(WebDevice *device, Hash key, Memory *const *memories, int count,
                   GpuGroup **group) {
    GpuGroup *made = *group;
    mutex_lock(&device->shared.mutex);
    *group = table_find(&device->groups, key);
    if (!*group && table_put(&device->groups, key, made)) {
        *group = made;
        for (int index = 0; index < count && *group; index++) {
            if (!remember(device, memories[index], key)) {
                table_remove(&device->groups, key);
                *group = NULL;
            }
        }
    }
    mutex_unlock(&device->shared.mutex);
    if (*group != made) {
        gpu_group_release(device->gpu, made);
    }
    return *group ? TENON_OK : fail_memory();
}

Status group_get(WebDevice *device, const GpuPipeline *pipeline, Memory *const *memories,
                 const size_t *offsets, int count, uint32_t writable, uint32_t uniform_bytes,
                 GpuGroup **group) {
    Hash key = {0};
    hash_word(&key, writable);
    hash_word(&key, uniform_bytes);
    for (int index = 0; index < count; index++) {
        hash_word(&key, memories[index]->serial);
        if (offsets && offsets[index] > 0) {
            hash_word(&key, ~(uint64_t)offsets[index]); // which is no serial
        }
    }
    mutex_lock(&device->shared.mutex);
    *group = table_find(&device->groups, key);
    mutex_unlock(&device->shared.mutex);
    if (*group) {
        return TENON_OK;
    }
    GpuBinding bindings[GPU_MAX_BINDINGS];
    for (int index = 0; index < count; index++) {
        bindings[index] = memories[index]->binding;
        bindings[index].offset += offsets ? offsets[index] : 0;
        bindings[index].bytes -= offsets ? offsets[index] : 0;
    }
    bindings[0].bytes = uniform_bytes;
    TRY(gpu_group_create(device->gpu, pipeline, bindings, count, group));
    device->shared.counters.bind_groups++;
    return keep(device, key, memories, count, group);
}

void groups_forget(WebDevice *device, Memory *memory) {
    mutex_lock(&device->shared.mutex);
    for (size_t at = 0; at < memory->group_count; at++) {
        GpuGroup *group = table_find(&device->groups, memory->groups[at]);
        if (group) {
            table_remove(&device->groups, memory->groups[at]);
            gpu_group_release(device->gpu, group);
            ahead_forget(device);
        }
    }
    mutex_unlock(&device->shared.mutex);
    memory_free(memory->groups);
}
