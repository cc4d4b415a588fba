// The CPU provider's device and programs, and the calls of its table that have files of their own.
#ifndef TENON_PROVIDERS_CPU_DEVICE_H
#define TENON_PROVIDERS_CPU_DEVICE_H

#include "providers/cpu/job.h"

typedef struct CpuDevice {
    Device device;
    Isa isa;
    int largest_tile; // of Winograd's method, or 0
} CpuDevice;

static inline const Isa *device_isa(const Device *device) {
    return &((const CpuDevice *)device)->isa;
}

// ---- Programs (program.c)

struct Program {
    Arena arena; // which holds the program too
    const Schedule *schedule;
    Job *jobs;
    size_t scratch_bytes; // for each worker
    int workers;
};

Status cpu_compile(Device *device, const Schedule *schedule, Progress progress, Program **result);
void cpu_program_free(Device *device, Program *program);

// ---- Streams (stream.c)

Status cpu_stream_create(Device *device, Stream **stream);
void cpu_stream_free(Stream *stream);
Status cpu_execute(Stream *stream, const Execution *execution);

#endif
