/* Tenon: a small, fast ONNX runtime. This header is the reference manual of its C API.
 *
 * Conventions
 *   - A call that can fail returns a tenon_status. On failure, tenon_last_error() says why, and
 *     the call has created nothing.
 *   - A struct that starts with `size` may grow in later versions. Set `size` to its sizeof and
 *     leave the other fields zero to get the defaults. A null options pointer means all defaults.
 *   - Handles may be released in any order, and releasing NULL does nothing.
 *   - Contexts, sessions and tensors may be used from several threads at once. A run belongs to
 *     one thread at a time, except that any thread may cancel it.
 *   - The child of a fork may use the CPU's contexts and sessions, inherited or new. A GPU's
 *     inherited handles give TENON_ERROR_DEVICE there, and can only be released. If the parent has
 *     ever opened a GPU, the child finds the GPU providers unavailable.
 *   - Strings are UTF-8. Those that a handle returns live as long as the handle.
 */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(TENON_BUILDING_SHARED)
#define TENON_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define TENON_API __attribute__((visibility("default")))
#else
#define TENON_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_VERSION "0.1.0"

typedef struct tenon_context tenon_context; /* one provider on one device */
typedef struct tenon_session tenon_session; /* a model, ready on a list of contexts */
typedef struct tenon_tensor tenon_tensor;   /* a type, a shape and memory */
typedef struct tenon_run tenon_run;         /* one inference in flight */
typedef struct tenon_profile tenon_profile; /* the kernel times of one run */

/* ---- Status and process-wide hooks ---------------------------------------------------------- */

typedef enum tenon_status {
    TENON_OK = 0,
    TENON_PENDING = 1,           /* not an error: the work has not finished yet */
    TENON_ERROR_ARGUMENT = 2,    /* the caller passed something wrong, such as an input's shape */
    TENON_ERROR_FILE = 3,        /* a file cannot be read */
    TENON_ERROR_MODEL = 4,       /* the bytes are not a valid ONNX model */
    TENON_ERROR_UNSUPPORTED = 5, /* the model is valid, but these providers cannot run it */
    TENON_ERROR_UNAVAILABLE = 6, /* a provider's library or device is missing */
    TENON_ERROR_MEMORY = 7,      /* host or device memory ran out */
    TENON_ERROR_DEVICE = 8,      /* the device was lost, or it refused a command */
    TENON_ERROR_CANCELLED = 9
} tenon_status;

/* The version of the library that is loaded, such as "0.1.0". */
TENON_API const char *tenon_version(void);

/* One line on this thread's latest failure. It is valid until the thread's next Tenon call. */
TENON_API const char *tenon_last_error(void);

typedef struct tenon_allocator {
    size_t size;
    void *(*allocate)(void *user, size_t bytes, size_t alignment); /* NULL when out of memory */
    void (*release)(void *user, void *memory);
    void *user;
} tenon_allocator;

/* Routes all host memory through `allocator`, or through the C library's again if it is NULL.
 * It fails while any Tenon object exists. */
TENON_API tenon_status tenon_set_allocator(const tenon_allocator *allocator);

typedef enum tenon_log_level {
    TENON_LOG_ERROR = 0,
    TENON_LOG_WARNING = 1, /* a provider is skipped, or nodes go to a later one */
    TENON_LOG_INFO = 2,    /* devices opened, plans made */
    TENON_LOG_DEBUG = 3    /* every kernel compiled */
} tenon_log_level;

typedef void (*tenon_logger)(void *user, tenon_log_level level, const char *message);

/* Sends the messages up to `level` to `logger`, which must not call Tenon. NULL turns it off. */
TENON_API void tenon_set_logger(tenon_logger logger, void *user, tenon_log_level level);

/* ---- Contexts ------------------------------------------------------------------------------- */

/* The name of each provider in this build, best first; NULL past the last. */
TENON_API const char *tenon_provider_name(size_t index);

typedef struct tenon_context_options {
    size_t size;
    int threads; /* for the work done on the host; 0 uses every core that the process may */
    /* "name=value" pairs, separated by commas. A provider ignores the names that start with
     * another provider's, and refuses those of its own that it does not know.
     *   webgpu.library=PATH     use this wgpu-native library (also TENON_WEBGPU_LIBRARY)
     *   webgpu.implementation=plugin|native
     *                           Tenon's plug-in, which survives a driver's reset, or wgpu-native,
     *                           whose handles webgpu.h gives out. A default context takes the
     *                           plug-in if it is there, and tenon_context_create takes wgpu-native.
     *   webgpu.limits=default   ask for no features and only the default limits
     *   webgpu.power=low        prefer the integrated GPU
     *   webgpu.debug=1          check each kernel alone, so that a GPU error names its node
     *   webgpu.dump=FOLDER      write each generated kernel to a file there
     *   webgpu.cores=N          the GPU's compute units, to choose tiles for; else it is guessed
     *   cpu.isa=NAME            baseline, avx2, avx2_vnni, avx512, avx512_vnni, amx or (on AArch64)
     *                           dotprod, in place of the best there is
     *   cpu.winograd=N          the largest tile of Winograd's method for 3x3 convolutions: 2 (the
     *                           default, or 1); 0 to sum term by term, which is slower; or 4, which
     *                           is faster but lets pixels outside a window add rounding errors
     * cuda.h lists CUDA's, and docs/tensorrt.md TensorRT's. */
    const char *settings;
    bool keep_alive; /* a default context outlives its users, until tenon_release_kept_contexts */
} tenon_context_options;

/* Opens a context of its own for `provider`. Most programs need none: a session makes default
 * contexts, shares them with later sessions, and frees them with their last user. */
TENON_API tenon_status tenon_context_create(const char *provider,
                                            const tenon_context_options *options,
                                            tenon_context **context);

/* Returns the default context that sessions with these options share, opening it if need be.
 * Holding it keeps the device and its compiled kernels alive between sessions. */
TENON_API tenon_status tenon_context_default(const char *provider,
                                             const tenon_context_options *options,
                                             tenon_context **context);

/* Undoes every `keep_alive` so far. A context that is still in use goes with its last user. */
TENON_API void tenon_release_kept_contexts(void);

TENON_API void tenon_context_retain(tenon_context *context);
TENON_API void tenon_context_release(tenon_context *context);

typedef struct tenon_context_info {
    size_t size;
    const char *provider;
    const char *device;
    bool is_software;           /* a GPU emulated on the CPU, which no default list picks */
    uint64_t device_bytes;      /* held now, weights included */
    uint64_t peak_device_bytes; /* the most ever held */
    uint64_t staging_bytes;     /* host memory that the device can reach, held now */
    uint64_t uploaded_bytes;    /* tensor data moved to the device so far */
    uint64_t downloaded_bytes;  /* and from it */
    uint64_t buffers_created;   /* so far, as are the next two */
    uint64_t pipelines_created;
    uint64_t bind_groups_created; /* on CUDA, graphs */
    const char *implementation;   /* of WebGPU, such as "plugin" or "wgpu-native"; or NULL */
    /* What the device offers to kernels, as a list with commas that may be empty: "float16"
     * (arithmetic), "int8-dot", "subgroups-MIN-MAX" (their sizes), and for each kind of matrix unit
     * "matrix-MxNxK-OPERANDS-SUMS". Later versions may add names. */
    const char *capabilities;
} tenon_context_info;

TENON_API tenon_status tenon_context_get_info(tenon_context *context, tenon_context_info *info);

/* ---- Tensors -------------------------------------------------------------------------------- */

#define TENON_MAX_RANK 8 /* in every version */

/* The numbers are ONNX's. Types of 2 and 4 bits are packed, low bits first. A 6-bit float takes the
 * low bits of a byte of its own, so tenon_type_bits gives 8. */
typedef enum tenon_type {
    TENON_UNDEFINED = 0,
    TENON_FLOAT32 = 1,
    TENON_UINT8 = 2,
    TENON_INT8 = 3,
    TENON_UINT16 = 4,
    TENON_INT16 = 5,
    TENON_INT32 = 6,
    TENON_INT64 = 7,
    TENON_STRING = 8,
    TENON_BOOL = 9,
    TENON_FLOAT16 = 10,
    TENON_FLOAT64 = 11,
    TENON_UINT32 = 12,
    TENON_UINT64 = 13,
    TENON_BFLOAT16 = 16,
    TENON_FLOAT8E4M3FN = 17,
    TENON_FLOAT8E4M3FNUZ = 18,
    TENON_FLOAT8E5M2 = 19,
    TENON_FLOAT8E5M2FNUZ = 20,
    TENON_UINT4 = 21,
    TENON_INT4 = 22,
    TENON_FLOAT4E2M1 = 23,
    TENON_FLOAT8E8M0 = 24,
    TENON_UINT2 = 25,
    TENON_INT2 = 26,
    TENON_FLOAT6E2M3 = 27,
    TENON_FLOAT6E3M2 = 28
} tenon_type;

TENON_API const char *tenon_type_name(tenon_type type); /* "float32"; "undefined" if unknown */
TENON_API int tenon_type_bits(tenon_type type);         /* 0 for strings, or if unknown */

/* A zeroed, dense, row-major tensor in host memory that Tenon owns. */
TENON_API tenon_status tenon_tensor_create(tenon_type type, const int64_t *shape, size_t rank,
                                           tenon_tensor **tensor);

/* The same, in host memory that `context` moves fastest: pinned for CUDA, and ordinary for the
 * other providers. The device uses it directly, so leave it alone until each run that has it has
 * ended; one that was cancelled may still write there. Making it is slow, so keep it between runs.
 */
TENON_API tenon_status tenon_tensor_create_near(tenon_context *context, tenon_type type,
                                                const int64_t *shape, size_t rank,
                                                tenon_tensor **tensor);

/* A dense tensor in the memory of `context`'s device, or of the host for the CPU. Its elements are
 * unset until tenon_tensor_write or a run writes them. */
TENON_API tenon_status tenon_tensor_create_on(tenon_context *context, tenon_type type,
                                              const int64_t *shape, size_t rank,
                                              tenon_tensor **tensor);

/* A tensor over the caller's memory, which must be aligned to its type and outlive every run that
 * uses it. With null `data` it only stands for a shape, which is enough to prepare a session. */
TENON_API tenon_status tenon_tensor_wrap(tenon_type type, const int64_t *shape, size_t rank,
                                         void *data, tenon_tensor **tensor);

/* Has `release` called once the tensor's last reference has gone, so that the memory that it wraps
 * can go too. Set it once, before the tensor is shared. It comes on the thread that lets go last,
 * inside a Tenon call, and must not call Tenon. A device may then still have work queued on that
 * memory, unless the caller has held the tensor until its runs have succeeded. */
TENON_API tenon_status tenon_tensor_set_release(tenon_tensor *tensor, void (*release)(void *user),
                                                void *user);

TENON_API void tenon_tensor_retain(tenon_tensor *tensor);
TENON_API void tenon_tensor_release(tenon_tensor *tensor);

TENON_API tenon_type tenon_tensor_type(const tenon_tensor *tensor);
TENON_API size_t tenon_tensor_rank(const tenon_tensor *tensor);
TENON_API const int64_t *tenon_tensor_shape(const tenon_tensor *tensor);
TENON_API size_t tenon_tensor_count(const tenon_tensor *tensor); /* elements */
TENON_API size_t tenon_tensor_bytes(const tenon_tensor *tensor);
TENON_API void *tenon_tensor_data(const tenon_tensor *tensor); /* NULL if it is on a device */
TENON_API tenon_context *tenon_tensor_context(const tenon_tensor *tensor); /* NULL on the host */

/* Copies the elements to `destination`, which holds `size` bytes. It waits for the device. */
TENON_API tenon_status tenon_tensor_read(tenon_tensor *tensor, void *destination, size_t size);

/* The same with every element converted to a double, for printing and comparing. */
TENON_API tenon_status tenon_tensor_read_doubles(tenon_tensor *tensor, double *destination,
                                                 size_t count);

/* Overwrites the elements with `source`, which holds exactly the tensor's bytes. It waits for the
 * device. No run that has the tensor may be in flight, and a cache with room to grow is refused. */
TENON_API tenon_status tenon_tensor_write(tenon_tensor *tensor, const void *source, size_t size);

/* A tensor of strings comes from tenon_tensor_create, with every string empty, and always lies on
 * the host. It has no `data` and no bytes: these two calls reach its elements, counted row-major.
 * The first copies `size` bytes. With null `text` they are zeros, which the caller may then fill in
 * through the second's pointer. No run that has the tensor may be starting. */
TENON_API tenon_status tenon_tensor_set_string(tenon_tensor *tensor, size_t index, const char *text,
                                               size_t size);

/* The text, with a terminator after its `*size` bytes; `size` may be null. It is valid until the
 * element is set or the tensor goes. NULL if there is no such string. */
TENON_API const char *tenon_tensor_string(const tenon_tensor *tensor, size_t index, size_t *size);

/* ---- Sequences, maps and optionals ---------------------------------------------------------- */

/* They go by the tensor's handle, and have no elements of their own. An optional that is present is
 * simply its contents. */
typedef enum tenon_kind {
    TENON_TENSOR = 0,
    TENON_SEQUENCE = 1,
    TENON_NOTHING = 2,
    TENON_MAP = 3
} tenon_kind;

TENON_API tenon_kind tenon_tensor_kind(const tenon_tensor *tensor);

/* It retains its items, which are tensors, or maps, of one type. */
TENON_API tenon_status tenon_sequence_create(tenon_tensor *const *items, size_t count,
                                             tenon_tensor **sequence);
TENON_API size_t tenon_sequence_length(const tenon_tensor *sequence);
TENON_API tenon_tensor *tenon_sequence_item(const tenon_tensor *sequence,
                                            size_t index); /* or NULL */

/* It retains two lists of one length on the host: keys of int64 or strings, and their values. The
 * map's type is that of its values. In a model's output the keys are in ascending order. */
TENON_API tenon_status tenon_map_create(tenon_tensor *keys, tenon_tensor *values,
                                        tenon_tensor **map);
TENON_API tenon_tensor *tenon_map_keys(const tenon_tensor *map);   /* NULL if it is no map */
TENON_API tenon_tensor *tenon_map_values(const tenon_tensor *map); /* likewise */

/* An absent optional. Leaving an optional input out means the same. */
TENON_API tenon_status tenon_nothing_create(tenon_tensor **nothing);

/* ---- Sessions ------------------------------------------------------------------------------- */

typedef struct tenon_dim {
    const char *name;
    int64_t size;
} tenon_dim;

/* Copies `size` bytes from `offset` in a file, or returns false. It must not call Tenon. */
typedef bool (*tenon_reader)(void *user, uint64_t offset, void *destination, size_t size);

/* The contents of a file that a model names as its external data. They must stay as they are while
 * the session lives. Without `bytes`, `read` is asked for each weight whenever a new plan needs it,
 * on the thread that plans, so that the file is never in memory as a whole. */
typedef struct tenon_external_data {
    const char *location;
    const void *bytes;
    uint64_t size;
    tenon_reader read;
    void *user;
} tenon_external_data;

/* A tensor for one of the model's inputs or outputs. With a null name, its position in the array
 * picks the input or output. */
typedef struct tenon_binding {
    const char *name;
    tenon_tensor *tensor;
} tenon_binding;

typedef struct tenon_session_options {
    size_t size;
    /* Provider names in order of preference, such as "webgpu,cpu". A node goes to the first that
     * takes it, and to no provider outside the list. One that is unavailable is skipped with a
     * warning. NULL means the best real GPU and then the CPU. */
    const char *providers;
    /* Contexts to use instead of the default ones. With null `providers`, they are the list. */
    tenon_context *const *contexts;
    size_t context_count;
    const tenon_context_options *context_options; /* for the default contexts */
    bool strict;           /* fail unless the first provider is available and takes every node */
    bool copy_bytes;       /* copy the model's bytes, so that they need not outlive the session */
    const tenon_dim *dims; /* fixes the model's named dimensions */
    size_t dim_count;
    const tenon_external_data *external_data; /* looked at before the model's folder */
    size_t external_data_count;
    const char *const *extra_outputs; /* intermediate values, listed after the model's outputs */
    size_t extra_output_count;
    /* The bytes that a run's tensors may take at once, on all devices together, besides its inputs
     * and the weights. Past it comes TENON_ERROR_MEMORY. 0 means 16 GiB, or three quarters of the
     * memory of the machine or its control group if that is less; see docs/limits.md. */
    uint64_t memory_limit;
    /* The iterations that all of a run's loops may take together. Past it comes
     * TENON_ERROR_UNSUPPORTED. 0 means a million. UINT64_MAX lifts either limit. */
    uint64_t loop_limit;
    /* A model of a later opset than Tenon knows is refused, since its operators may have changed.
     * Set this to run such a model as that opset defines them. */
    int assumed_opset;
    /* Where a model that is read from bytes has its external data. NULL allows it none but
     * `external_data`. */
    const char *folder;
    /* Host tensors of numbers, which are copied. Each takes the place of the graph's initializer
     * of its name, type and shape, whose own data is then never read. */
    const tenon_binding *initializers;
    size_t initializer_count;
    /* If not 0, random operators with no seed of their own draw from this one, and not from the
     * system. A new session then repeats them. */
    uint64_t seed;
    /* TENON_FLOAT16 lets WebGPU's matrix units round the operands of a float32 model's matmuls,
     * convolutions and attention to float16, which is faster. One past 65,504 then becomes
     * infinite. 0 and TENON_FLOAT32 keep float32's accuracy. */
    tenon_type precision;
} tenon_session_options;

/* Loads the model at `path`, with its external data. The files may be saved over afterwards, and
 * the session keeps the model that it loaded; docs/limits.md says at what cost. */
TENON_API tenon_status tenon_session_create(const char *path, const tenon_session_options *options,
                                            tenon_session **session);

/* Reads the model from `bytes`, which must outlive the session unless `copy_bytes` is set. */
TENON_API tenon_status tenon_session_create_from_bytes(const void *bytes, size_t size,
                                                       const tenon_session_options *options,
                                                       tenon_session **session);

TENON_API void tenon_session_release(tenon_session *session);

/* The session's contexts in order, without the unavailable ones; NULL past the last. */
TENON_API tenon_context *tenon_session_context(const tenon_session *session, size_t index);

/* What a model says about itself. A text that it leaves out is "". */
typedef struct tenon_model_info {
    size_t size;
    const char *producer_name;
    const char *producer_version;
    const char *domain;
    int64_t version;
    const char *description;
    const char *graph_name;
    const char *graph_description;
    const char *const *keys;   /* of its custom metadata, in the file's order */
    const char *const *values; /* one for each key */
    size_t key_count;
} tenon_model_info;

TENON_API tenon_status tenon_session_get_model(const tenon_session *session,
                                               tenon_model_info *info);

typedef struct tenon_value_info {
    size_t size;
    const char *name;
    tenon_type type;              /* TENON_UNDEFINED if it is not known */
    int rank;                     /* -1 if it is not known */
    const int64_t *shape;         /* -1 for a dimension that is free */
    const char *const *dim_names; /* "" for a dimension with no name */
    bool is_sequence;             /* the type and the shape are then those of its items */
    bool is_optional;
    /* The tenon_type of the keys of a map, or of a sequence's maps; `type` is then that of the
     * values. TENON_UNDEFINED for anything else. */
    int64_t key_type;
} tenon_value_info;

/* A copy, on the host, of a serialised ONNX value, as found in `.pb` files. It is a TensorProto,
 * unless `declared` is given and says that it is a SequenceProto or an OptionalProto. */
TENON_API tenon_status tenon_value_parse(const void *bytes, size_t size,
                                         const tenon_value_info *declared, tenon_tensor **value);

TENON_API size_t tenon_session_input_count(const tenon_session *session);
TENON_API size_t tenon_session_output_count(const tenon_session *session);
TENON_API tenon_status tenon_session_get_input(const tenon_session *session, size_t index,
                                               tenon_value_info *info);
/* What the model leaves out of an output's type and shape is inferred, as far as it can be, at the
 * first call. */
TENON_API tenon_status tenon_session_get_output(const tenon_session *session, size_t index,
                                                tenon_value_info *info);

/* The initializers that the model also lists as inputs. They are no part of the inputs above, but a
 * run may give a tensor for one, by its name. That run then has a plan of its own. */
TENON_API size_t tenon_session_overridable_count(const tenon_session *session);
TENON_API tenon_status tenon_session_get_overridable(const tenon_session *session, size_t index,
                                                     tenon_value_info *info);

typedef struct tenon_node_info {
    size_t size;
    const char *name; /* may be "" */
    const char *op_type;
    const char *const *outputs; /* the names of its results; "" for one that is left out */
    size_t output_count;        /* 0 for a node that has a subgraph or lies in one */
    /* Where the latest plan put it: a provider's name, "host" for constants and shapes, "unused"
     * if no output depends on it, or NULL while no run or prepare call has reached it. */
    const char *place;
    const char *reason; /* why the providers before `place` declined it, else "" */
} tenon_node_info;

/* The nodes of a subgraph follow the node that holds it. */
TENON_API size_t tenon_session_node_count(const tenon_session *session);
TENON_API tenon_status tenon_session_get_node(tenon_session *session, size_t index,
                                              tenon_node_info *info);

/* Of the latest run that finished. */
typedef struct tenon_session_stats {
    size_t size;
    uint64_t dispatches;    /* kernels launched */
    uint64_t segments;      /* 1, and one more for each read-back midway or part of a loop */
    uint64_t partitions;    /* stretches of work on one provider */
    uint64_t weight_bytes;  /* the weights that the session's providers hold */
    uint64_t scratch_bytes; /* planned for intermediate tensors */
    uint64_t live_bytes;    /* the largest set of tensors alive at once, with inputs and outputs */
    uint64_t plans_made;    /* over the session's life */
} tenon_session_stats;

TENON_API tenon_status tenon_session_get_stats(tenon_session *session, tenon_session_stats *stats);

/* ---- Running -------------------------------------------------------------------------------- */

/* Runs the model and waits for it. Every input must be given; any of the outputs may be asked for.
 * An output's tensor is written in place if there is one. If it is NULL, it receives a new host
 * tensor, which the caller releases. */
TENON_API tenon_status tenon_session_run(tenon_session *session, const tenon_binding *inputs,
                                         size_t input_count, tenon_binding *outputs,
                                         size_t output_count);

typedef void (*tenon_progress)(void *user, size_t done, size_t total);

/* Plans, compiles and uploads all that a run with inputs of these shapes needs, so that the run
 * itself starts at once. Any thread may call it. It returns TENON_PENDING for a model that needs
 * a read-back midway: the part after that is planned by the first run. */
TENON_API tenon_status tenon_session_prepare(tenon_session *session, const tenon_binding *inputs,
                                             size_t input_count, tenon_progress progress,
                                             void *user);

typedef void (*tenon_line_writer)(void *user, const char *line);

/* Describes each plan that the session makes from now on, as it stands after one stage of the
 * compiler: "lower", the name of a pass, or "schedule". The error for any other lists them all, and
 * NULL stops the dump. `write` must not call Tenon. The text is for people, and may change. */
TENON_API tenon_status tenon_session_set_dump(tenon_session *session, const char *stage,
                                              tenon_line_writer write, void *user);

typedef struct tenon_run_options {
    size_t size;
    const tenon_binding *inputs;
    size_t input_count;
    const tenon_binding *outputs; /* NULL asks for all of them, in new tensors */
    size_t output_count;
    /* New output tensors stay on the device that computed them. One that extends an input, as a
     * language model's cache does, gets room to grow in place when it is fed back. */
    bool keep_on_device;
    /* Called once, with no lock held, inside the poll or wait that sees the run end. */
    void (*on_done)(void *user, tenon_run *run, tenon_status status);
    void *user;
    /* In place of `keep_on_device`: for each output asked for, where a new tensor is to be. That is
     * one of the session's contexts, or NULL for the host. A sequence's items go to the host. */
    tenon_context *const *output_contexts;
    /* If not 0, `tenon_run_start` and each poll return at the first pause after this many
     * nanoseconds, also between two kernels on the CPU. The run must then be polled or awaited for
     * its work to be done. */
    uint64_t time_slice_ns;
    /* ZipMap's output is then one map whose values have the shape [rows, keys], in place of a map
     * for each row. That is much quicker to make for many rows, but no run takes it as an input. */
    bool zips_into_table;
    /* For a frame loop. Where starting or recording would have to plan, compile or wait for another
     * thread that does, the call does nothing and gives TENON_PENDING and no run. What follows a
     * read-back is still planned by the poll that reaches it. */
    bool only_if_prepared;
} tenon_run_options;

/* Like tenon_session_prepare, for a run with these very options, started or recorded. Its outputs
 * can call for another plan, as a texture or a cache that is kept on the device does. If all its
 * tensors are on a WebGPU device, this also makes the run's scratch memory and bind groups. */
TENON_API tenon_status tenon_session_prepare_run(tenon_session *session,
                                                 const tenon_run_options *options,
                                                 tenon_progress progress, void *user);

/* Starts a run and returns without waiting for a device. The run holds its session and tensors. */
TENON_API tenon_status tenon_run_start(tenon_session *session, const tenon_run_options *options,
                                       tenon_run **run);

/* Moves the run on as far as it can without waiting. TENON_PENDING means "poll again".
 * A fault in the data, such as an index out of range, gives TENON_ERROR_ARGUMENT. If the run is
 * never polled, that comes from the first call that reads one of its outputs or runs on one. */
TENON_API tenon_status tenon_run_poll(tenon_run *run);
TENON_API tenon_status tenon_run_wait(tenon_run *run);

/* Starts no further kernel on the CPU, nor submit on a GPU. The poll or wait in progress, or else
 * the next, ends the run with TENON_ERROR_CANCELLED. Any thread may call it. */
TENON_API void tenon_run_cancel(tenon_run *run);

/* An output of a run that succeeded, in the order asked for. Retain it to outlive the run. */
TENON_API tenon_tensor *tenon_run_output(const tenon_run *run, size_t index);

/* Never waits. A run that has not ended is cancelled, and its callback is not called. */
TENON_API void tenon_run_release(tenon_run *run);

/* ---- Profiling ------------------------------------------------------------------------------ */

typedef struct tenon_profile_tensor {
    tenon_type type;
    size_t rank;
    int64_t shape[TENON_MAX_RANK];
} tenon_profile_tensor;

typedef struct tenon_profile_record {
    const char *provider;
    const char *kernel;
    const size_t *nodes;           /* the nodes that it covers, for tenon_session_get_node */
    const char *const *node_names; /* and their names */
    const char *const *op_types;   /* and their operator types */
    size_t node_count;
    const tenon_profile_tensor *inputs;
    size_t input_count;
    const tenon_profile_tensor *outputs;
    size_t output_count;
    uint64_t start_ns; /* from the start of the run */
    uint64_t end_ns;
} tenon_profile_record;

typedef enum tenon_profile_format {
    TENON_PROFILE_TABLE = 0, /* text, a line per kernel and totals per kind */
    TENON_PROFILE_TRACE = 1  /* JSON for Chrome's and Perfetto's trace viewers */
} tenon_profile_format;

/* The profile is valid until the callback returns. */
typedef void (*tenon_profiler)(void *user, const tenon_profile *profile);

/* Times the kernels of the runs that start from now on, or stops if `profiler` is NULL. It is
 * called inside the poll or wait that sees a run end. A device with no timestamp queries gives
 * TENON_ERROR_UNSUPPORTED. */
TENON_API tenon_status tenon_session_set_profiler(tenon_session *session, tenon_profiler profiler,
                                                  void *user);

TENON_API size_t tenon_profile_count(const tenon_profile *profile);
TENON_API const tenon_profile_record *tenon_profile_get(const tenon_profile *profile, size_t index);

/* Like snprintf: writes at most `size` bytes, and returns the length of the whole text. */
TENON_API size_t tenon_profile_print(const tenon_profile *profile, tenon_profile_format format,
                                     char *buffer, size_t size);

#ifdef __cplusplus
}
#endif

#endif
