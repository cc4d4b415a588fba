// A stream: the scratch memory and the commands of one run at a time. One thread uses it at a time.
// Only `poll` may wait for a device, and only when it is asked to.
#ifndef TENON_BACKEND_STREAM_H
#define TENON_BACKEND_STREAM_H

#include <stdatomic.h>

#include "backend/program.h"

typedef struct Stream Stream;

typedef struct KernelTime {
    uint64_t start_ns; // on clock_ns's scale, as nearly as the device allows
    uint64_t end_ns;
} KernelTime;

// Where a layer's error word lies in its memory. WebGPU binds at multiples of 256 bytes.
static inline size_t error_word_offset(int layer) {
    return (size_t)layer * 256;
}

// How a run stops or pauses an execution midway.
typedef struct Interrupt {
    atomic_bool is_cancelled; // any thread may set it
    // From this time on, a provider that computes on the calling thread gives TENON_PENDING after a
    // kernel, and is then given the same execution again. 0 means never.
    uint64_t pause_ns;
    int next_kernel; // of the execution that has paused; else 0
} Interrupt;

// Fails once the run is cancelled. Providers ask between kernels, or between submits.
static inline Status interrupt_check(const Interrupt *interrupt) {
    return interrupt->is_cancelled ? fail(TENON_ERROR_CANCELLED, "the run was cancelled")
                                   : TENON_OK;
}

typedef struct Execution {
    const Program *program;
    Memory *const *inputs;
    Memory *const *outputs;
    // On a device, if the schedule has checks: kernels raise the layer's word in it to their code.
    Memory *error_words;
    Interrupt *interrupt;
    KernelTime *times; // one per kernel, filled by the time that `poll` gives TENON_OK; or NULL
    // One program may serve many layers, each with weights of its own.
    int layer;
    int slot;       // a small number, shared by no two programs among executions that continue
    bool continues; // another follows on this stream, and all their memory is held until the last
} Execution;

// Commands take effect in the order given.
typedef struct StreamCalls {
    Status (*create)(Device *device, Stream **stream);
    void (*free)(Stream *stream);
    // When it returns, unless the execution `continues`, work that any stream starts later comes
    // after it.
    Status (*execute)(Stream *stream, const Execution *execution);

    // The rest are for a device with memory of its own. `upload` has read its source when it
    // returns. `download` writes its destination inside a later `poll`, which gives TENON_OK once
    // all commands so far are complete.
    Status (*upload)(Stream *stream, Memory *memory, const void *source, size_t bytes);
    Status (*download)(Stream *stream, Memory *memory, void *destination, size_t bytes);
    // Optional. Copies from the start of one memory to `offset` in another, in whole words. Both
    // come from MemoryCalls.create. Work that any stream starts later comes after it.
    Status (*copy)(Stream *stream, Memory *destination, size_t offset, Memory *source,
                   size_t bytes);
    Status (*poll)(Stream *stream, bool wait);
    // Forgets unfinished downloads and times, so that their destinations may go.
    void (*abandon)(Stream *stream);
} StreamCalls;

// For a device whose commands can go into an encoder of the host application's.
typedef struct RecordCalls {
    // Until it is called again with NULL, commands go into `encoder` and nothing is submitted. The
    // second call says that the host has submitted them.
    Status (*record)(Stream *stream, void *encoder);
    // Optional. Until `abandon`, commands make the objects that they need, and are then dropped.
    void (*rehearse)(Stream *stream);
    Status (*flush)(Stream *stream); // leaves the encoder ready for the host
    // What `execute` and `download` would refuse. Memory that is yet to be made is NULL.
    Status (*check_execution)(const Execution *execution);
    Status (*check_download)(const Memory *memory);
} RecordCalls;

#endif
