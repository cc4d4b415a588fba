// The TensorRT provider's device and engines. It has no memory and no stream of its own, and uses
// those of a CUDA device, its base, through CudaInterop.
#ifndef TENON_PROVIDERS_TENSORRT_DEVICE_H
#define TENON_PROVIDERS_TENSORRT_DEVICE_H

#include <stdatomic.h>

#include "backend/cuda_interop.h"
#include "backend/provider.h"
#include "base/cache.h"
#include "base/os/platform.h"
#include "onnx/part.h"
#include "providers/tensorrt/bridge.h"

typedef struct GivenRange {
    const char *name;
    Range range;
    int bounds; // a bit for each of the three that the settings have given
} GivenRange;

typedef struct TensorrtSettings {
    const char *bridge;    // a path, or NULL
    const char *libraries; // a folder, or NULL; so is the next
    const char *dump;
    Cache cache;
    size_t workspace_bytes;
    int optimization; // or -1
    bool allows_fp16;
    LIST(GivenRange) ranges;
} TensorrtSettings;

typedef struct TensorrtDevice {
    Device device;
    Arena arena;
    TensorrtSettings settings;
    const Bridge *bridge;
    int version[4]; // of the library

    Device *base;
    const CudaInterop *interop;
    CudaGpu gpu;
    Runtime *runtime; // NULL with no GPU

    Mutex building;   // guards the next two
    Builder *builder; // NULL until it is needed
    Text timings;     // of kernels, which each build adds to

    Mutex loading; // held around each use of the runtime
    Mutex mutex;   // guards the table, and the families' counts
    Table families;
} TensorrtDevice;

// The sizes that an input has had.
typedef struct Seen {
    Range range; // with the latest as the usual
    Shape first;
    Shape previous;
} Seen;

// Serves the inputs that lie within its ranges.
typedef struct Engine {
    Range *ranges;  // for each input
    Runner *runner; // NULL with no GPU, or once it is retired
    atomic_int programs;
    bool is_retired;
    struct Engine *heir; // a later engine, whose ranges cover this one's
    struct Engine *next;
} Engine;

// The engines of one subgraph. Only the thread that plans for its session changes a family.
typedef struct Family {
    Hash key;
    int programs;
    Arena arena;
    Seen *seen; // for each input
    Engine *engines;
    Mutex running; // held to use a runner, or to take it away
} Family;

Status tensorrt_read_settings(TensorrtDevice *device, const char *text);
Status tensorrt_load(TensorrtDevice *device); // the bridge and the libraries (libraries.c)

Complaint plain_words(const char *message); // (words.c)

// Delegate.declines (rules.c)
const char *tensorrt_declines(const Device *device, const OnnxNode *node, const PartValue *tensors);

// ---- The builder (builder.c)

// The start of a cache entry's key: its kind, the library and the GPU.
Hash builder_key(const TensorrtDevice *device, const char *kind);

// Calls back with the builder locked and the GPU current. TENON_ERROR_UNAVAILABLE if there is none.
typedef Status (*BuilderCallback)(void *user, Builder *builder);
Status builder_use(TensorrtDevice *device, BuilderCallback callback, void *user);

Status builder_check_gpu(TensorrtDevice *device);

// ---- Ranges (ranges.c)

// Whether an input's elements, rather than its dimensions, are what varies. Any other input with
// data counts as a weight.
bool input_holds_sizes(const PartValue *input);

Range range_of_input(const PartValue *input);
bool range_holds(const Range *outer, const Range *inner);
bool range_is_point(const Range *range);
Range range_joined(const Range *old, const Range *new);

// TensorRT may refuse a range for its bounds, such as an image smaller than a window, or for an
// operator that needs fixed sizes. So each of these is tried in turn.
typedef enum Reach {
    REACH_AHEAD,   // far past a size that grows by one at each run, as a decoder's cache does
    REACH_WIDENED, // with room to spare along the axes that have varied
    REACH_SEEN,
    REACH_EXACT
} Reach;

// A range for each input, which holds what it has seen. The reach is not REACH_EXACT.
Status ranges_choose(const PartValues *inputs, const Seen *seen, Reach reach, Range *ranges);

void range_print(Text *text, const Range *range);

// ---- Parsing and building (network.c)

// TENON_ERROR_UNSUPPORTED if the parser refuses a node, for the shapes in hand.
Status network_check(TensorrtDevice *device, const OnnxPart *part);

// From the cache, or else built and put there. With `blames`, refused nodes are marked in `part`.
Status network_load(TensorrtDevice *device, const OnnxPart *part, const Range *ranges, bool blames,
                    Progress progress, Runner **runner);

// ---- Engines (engines.c)

Status family_acquire(TensorrtDevice *device, const OnnxPart *part, Family **family);
void family_release(TensorrtDevice *device, Family *family);

// Finds or builds the engine that serves the subgraph's inputs, and counts one more program that
// uses it.
Status family_engine(TensorrtDevice *device, Family *family, const OnnxPart *part,
                     Progress progress, Engine **engine);

#endif
