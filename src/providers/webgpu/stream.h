// A stream: the scratch memory, staging buffers and commands of one run at a time.
#ifndef TENON_PROVIDERS_WEBGPU_STREAM_H
#define TENON_PROVIDERS_WEBGPU_STREAM_H

#include "providers/webgpu/device.h"

typedef enum StagingState {
    STAGING_READY,   // to upload: mapped; to download: unmapped
    STAGING_ENCODED, // a copy that uses it has not been submitted yet
    STAGING_MAPPING  // its signal is awaited
} StagingState;

typedef struct Staging {
    Memory *memory;
    StagingState state;
    GpuSignal *signal;
    void *destination; // of a download that is still wanted
    size_t bytes;
    struct Staging *next;
} Staging;

// Kernel times that hold ticks until their download is complete.
typedef struct Stamps {
    KernelTime *times;
    int count;
} Stamps;

// The literals and uniforms of the program with the serial `loaded`.
typedef struct Constants {
    Memory *memory;
    uint64_t loaded;
} Constants;

typedef LIST(Memory *) Memories;

typedef enum TraceState { TRACE_AWAITED, TRACE_OPEN, TRACE_CLOSED } TraceState;

// See ahead.c.
typedef struct Ahead {
    GpuEncoder *encoder; // NULL if the device layer cannot seal
    LIST(GpuWork) trace; // this run's first `count` launches, and then the rest of the last run's
    int count;
    TraceState state;
    bool repeats;     // the last run, so far
    bool is_matching; // what `encoder` holds, so far
    bool was_short;   // the last run
    uint64_t uses;
    uint64_t start_ns;
    uint64_t epoch; // the device's `group_epoch` when the trace began
    Stream *next;   // in the device's `streams_ahead`
} Ahead;

struct Stream {
    WebDevice *device;
    Arena arena;
    GpuEncoder *encoder; // commands go through stream_encoder or stream_dispatch
    Ahead ahead;
    bool is_recording;
    bool is_rehearsing; // it is recording into its own encoder, which is never submitted
    bool has_commands;  // that have not been flushed
    bool is_unfenced;   // work was submitted that no signal stands for
    bool was_let_go;    // a run ended before its staging buffers were mapped again
    GpuSignal *fence;
    Staging *stagings;

    int batch;       // the kernels that the next submit is to hold, or 0 at the start of a run
    int unsubmitted; // kernels

    LIST(Constants) constants; // by an execution's slot
    Memories blocks;
    Memories spares;    // dense forms of the host's images, and copies of its buffers
    Memories arguments; // what the execution in hand binds for its inputs and outputs
    LIST(GpuWork) work; // the launches of the kernel in hand
    Memory *band;       // rows of a tensor in pages, gathered to be written to a texture
    Memory *texels;     // on their way into a texture

    GpuQueries *queries;
    Memory *ticks;
    LIST(Stamps) stamps;
    uint64_t first_tick; // 0 until it is known
    uint64_t first_tick_ns;
};

// ---- stream.c

Status stream_create(Device *device, Stream **stream);
void stream_free(Stream *stream);
Status stream_poll(Stream *stream, bool wait);
void stream_abandon(Stream *stream);
Status stream_record(Stream *stream, void *encoder);
void stream_rehearse(Stream *stream);

// Submits the commands so far, unless they are being recorded for the host.
Status stream_flush(Stream *stream);

// The same in the middle of a run of launches, which it leaves to `ahead` if that holds them.
Status stream_flush_batch(Stream *stream);

// Slot `index` of one of the stream's lists, with at least this capacity.
Status stream_reserve(Stream *stream, Memories *list, int index, size_t bytes, Memory **memory);

// ---- ahead.c

void stream_dispatch(Stream *stream, const GpuWork *work, int count);
GpuEncoder *stream_encoder(Stream *stream); // for any other command, and before memory is replaced

Status ahead_flush(Stream *stream); // in place of gpu_flush
void ahead_encode(Stream *stream);  // at the start of a wait
void ahead_end_run(Stream *stream); // at its end
void ahead_drop(Stream *stream);

// ---- execute.c

Status execution_check(const Execution *execution);
Status stream_execute(Stream *stream, const Execution *execution);

// ---- staging.c

// Copies whole words between memories, which may have pages. The offsets are multiples of 4.
void stream_encode_copy(Stream *stream, Memory *destination, size_t to, Memory *source, size_t from,
                        size_t bytes);

Status stream_upload(Stream *stream, Memory *memory, const void *source, size_t bytes);
Status stream_copy(Stream *stream, Memory *destination, size_t offset, Memory *source,
                   size_t bytes);
Status download_check(const Memory *memory);
Status stream_download(Stream *stream, Memory *memory, void *destination, size_t bytes);

// Any buffer of ours, without counting it as tensor data.
Status staging_download(Stream *stream, Memory *memory, void *destination, size_t bytes);

// Asks to map those whose copies have now been submitted.
Status staging_submitted(Stream *stream);

// Completes those that have been mapped. TENON_PENDING if any has not.
Status staging_settle(Stream *stream);

// Forgets the downloads' destinations, and frees those whose copies were not submitted, or all.
void staging_drop(Stream *stream, bool drops_all);

// ---- timing.c

enum { KERNELS_PER_QUERY_SET = 1024 };

Status timing_begin(Stream *stream);

// Begins to bring back the first `count` pairs of queries.
Status timing_collect(Stream *stream, KernelTime *times, int count);

// Turns the ticks that have come back into nanoseconds.
void timing_finish(Stream *stream);

#endif
