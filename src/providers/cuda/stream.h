// A stream: the scratch memory, pinned buffers, graphs and events of one run at a time.
#ifndef TENON_PROVIDERS_CUDA_STREAM_H
#define TENON_PROVIDERS_CUDA_STREAM_H

#include "providers/cuda/library.h"

// Pinned memory that a copy goes through.
typedef struct Staging {
    void *memory;
    size_t capacity;
    void *event;       // follows its copy
    void *destination; // of a download that is still wanted
    size_t bytes;
    struct Staging *next;
} Staging;

// An execution that has been seen, and from the second time on its graph.
typedef struct Replay {
    Hash key;
    void *graph;
} Replay;

// The events of a timed execution: one before each kernel, and one after the last.
typedef struct Stamps {
    KernelTime *times;
    int count;
    int first_event;
} Stamps;

enum { KEPT_REPLAYS = 128 };

struct Stream {
    CudaDevice *device;
    Arena arena;
    void *fence;
    bool is_unfenced; // work was given that the fence does not stand for
    Staging *idle;
    Staging *busy; // the oldest first

    LIST(Memory *) blocks;
    Memory *literals; // of the program with this serial
    uint64_t loaded;

    void *recorder;               // a CUDA stream that is only ever captured
    Replay replays[KEPT_REPLAYS]; // the latest first
    int replay_count;

    LIST(void *) events;
    int used_events;
    LIST(Stamps) stamps;
    uint64_t first_event_ns;
};

// As in Provider.
Status cuda_stream_create(Device *device, Stream **stream);
void cuda_stream_free(Stream *stream);
Status cuda_execute(Stream *stream, const Execution *execution);
Status cuda_copy(Stream *stream, Memory *destination, size_t offset, Memory *source, size_t bytes);
Status cuda_upload(Stream *stream, Memory *memory, const void *source, size_t bytes);
Status cuda_download(Stream *stream, Memory *memory, void *destination, size_t bytes);
Status cuda_poll(Stream *stream, bool wait);
void cuda_abandon(Stream *stream);

// The rest need the context entered.

// TENON_PENDING if the event has not happened, and may not be waited for.
Status cuda_event_status(CudaDevice *device, void *event, bool wait);

// Without counting it as tensor data (staging.c).
Status staged_upload(Stream *stream, Address destination, const void *source, size_t bytes);

// Completes the copies that have ended. TENON_PENDING if any has not.
Status staged_settle(Stream *stream, bool wait);
void staged_free(Stream *stream);

// Records the stream's next event for timing (stream.c).
Status stream_stamp(Stream *stream);

#endif
