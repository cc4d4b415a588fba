// OrtMemoryInfo.
#include "values/memory_info.h"

#include <stdio.h>

const OrtMemoryInfo host_memory = HOST_MEMORY_INFO;
const char *const DEVICE_PROVIDERS[DEVICE_COUNT] = {"cpu", "cuda", "webgpu"};

// ONNX Runtime's name for WebGPU's memory depends on its release.
static const OrtMemoryInfo KNOWN[] = {
    HOST_MEMORY_INFO,
    {"Cuda", DEVICE_CUDA, .device_type = OrtMemoryInfoDeviceType_GPU, .vendor = NVIDIA},
    {"CudaPinned", DEVICE_HOST, .device_type = OrtMemoryInfoDeviceType_GPU, .vendor = NVIDIA},
    {"WebGPU_Buffer", DEVICE_WEBGPU, .device_type = OrtMemoryInfoDeviceType_GPU},
    {"WebGPU_Buf", DEVICE_WEBGPU, .device_type = OrtMemoryInfoDeviceType_GPU}};

const OrtMemoryInfo *device_memory(Device device) {
    const OrtMemoryInfo *info = KNOWN;
    while (info->device != device) {
        info++;
    }
    return info;
}

static OrtStatus *hand_over(const OrtMemoryInfo *info, OrtMemoryInfo **out) {
    if (!(*out = malloc(sizeof *info))) {
        return fail_memory();
    }
    **out = *info;
    return NULL;
}

OrtStatus *ort_CreateMemoryInfo(const char *name, OrtAllocatorType allocator_type, int id,
                                OrtMemType memory_type, OrtMemoryInfo **out) {
    REQUIRE(name && out);
    for (size_t index = 0; index < COUNT_OF(KNOWN); index++) {
        if (strcmp(name, KNOWN[index].name) == 0) {
            OrtMemoryInfo info = KNOWN[index];
            info.allocator_type = allocator_type;
            info.id = info.device_type == OrtMemoryInfoDeviceType_CPU ? 0 : id;
            info.memory_type = memory_type;
            return hand_over(&info, out);
        }
    }
    return fail(ORT_INVALID_ARGUMENT, "Tenon has no memory named \"%s\"", name);
}

OrtStatus *ort_CreateCpuMemoryInfo(OrtAllocatorType allocator_type, OrtMemType memory_type,
                                   OrtMemoryInfo **out) {
    return ort_CreateMemoryInfo(host_memory.name, allocator_type, 0, memory_type, out);
}

OrtStatus *ort_CreateMemoryInfo_V2(const char *name, OrtMemoryInfoDeviceType device_type,
                                   uint32_t vendor, int32_t id, OrtDeviceMemoryType memory_type,
                                   size_t alignment, OrtAllocatorType allocator_type,
                                   OrtMemoryInfo **out) {
    (void)alignment;
    REQUIRE(name && *name && strlen(name) < sizeof host_memory.name && out);
    bool is_pinned = memory_type == OrtDeviceMemoryType_HOST_ACCESSIBLE;
    OrtMemoryInfo info = {.id = id,
                          .allocator_type = allocator_type,
                          .memory_type = is_pinned ? OrtMemTypeCPU : OrtMemTypeDefault,
                          .device_type = device_type,
                          .vendor = vendor};
    snprintf(info.name, sizeof info.name, "%s", name);
    if (device_type == OrtMemoryInfoDeviceType_GPU && !is_pinned) {
        info.device = vendor == NVIDIA ? DEVICE_CUDA : DEVICE_WEBGPU;
    } else if (device_type != OrtMemoryInfoDeviceType_CPU && !is_pinned) {
        return fail(ORT_INVALID_ARGUMENT, "Tenon has memory only on the CPU and on GPUs");
    }
    return hand_over(&info, out);
}

void ort_ReleaseMemoryInfo(OrtMemoryInfo *info) {
    free(info);
}

OrtStatus *ort_CompareMemoryInfo(const OrtMemoryInfo *a, const OrtMemoryInfo *b, int *out) {
    REQUIRE(a && b && out);
    bool is_same = a->device == b->device && a->id == b->id && a->vendor == b->vendor &&
                   a->allocator_type == b->allocator_type && a->memory_type == b->memory_type;
    *out = is_same ? 0 : -1;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetName(const OrtMemoryInfo *info, const char **out) {
    REQUIRE(info && out);
    *out = info->name;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetId(const OrtMemoryInfo *info, int *out) {
    REQUIRE(info && out);
    *out = info->id;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetMemType(const OrtMemoryInfo *info, OrtMemType *out) {
    REQUIRE(info && out);
    *out = info->memory_type;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetType(const OrtMemoryInfo *info, OrtAllocatorType *out) {
    REQUIRE(info && out);
    *out = info->allocator_type;
    return NULL;
}

void ort_MemoryInfoGetDeviceType(const OrtMemoryInfo *info, OrtMemoryInfoDeviceType *out) {
    if (info && out) {
        *out = info->device_type;
    }
}

OrtDeviceMemoryType ort_MemoryInfoGetDeviceMemType(const OrtMemoryInfo *info) {
    bool is_pinned =
        info && info->device == DEVICE_HOST && info->device_type != OrtMemoryInfoDeviceType_CPU;
    return is_pinned ? OrtDeviceMemoryType_HOST_ACCESSIBLE : OrtDeviceMemoryType_DEFAULT;
}

uint32_t ort_MemoryInfoGetVendorId(const OrtMemoryInfo *info) {
    return info ? info->vendor : 0;
}
