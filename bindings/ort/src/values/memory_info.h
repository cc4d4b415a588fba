// Where memory lies.
#ifndef TENON_ORT_MEMORY_INFO_H
#define TENON_ORT_MEMORY_INFO_H

#include "status.h"

// Pinned memory counts as the host's.
typedef enum Device { DEVICE_HOST, DEVICE_CUDA, DEVICE_WEBGPU, DEVICE_COUNT } Device;

// It owns nothing, so it may be copied.
struct OrtMemoryInfo {
    char name[32];
    Device device;
    int id;
    OrtAllocatorType allocator_type;
    OrtMemType memory_type;
    OrtMemoryInfoDeviceType device_type;
    uint32_t vendor;
};

#define HOST_MEMORY_INFO {.name = "Cpu"}

enum { NVIDIA = 0x10DE }; // its PCI vendor number

extern const OrtMemoryInfo host_memory;

// The ordinary memory of the first device of that kind.
const OrtMemoryInfo *device_memory(Device device);

// Tenon's name for each device's provider.
extern const char *const DEVICE_PROVIDERS[DEVICE_COUNT];

#endif
