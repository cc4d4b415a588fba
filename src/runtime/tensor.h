// Tensors, and the buffer pool on which a session keeps the device memory of those that have gone.
#ifndef TENON_RUNTIME_TENSOR_H
#define TENON_RUNTIME_TENSOR_H

#include <stdatomic.h>

#include "compiler/plan.h"
#include "runtime/context.h"

typedef tenon_tensor Tensor;
typedef struct BufferPool BufferPool;
typedef struct ItemStore ItemStore;
typedef struct UnreadErrors UnreadErrors;

// A piece of device memory that tensors use one after another.
typedef struct Block {
    Memory *memory;
    size_t capacity;
    uint64_t serial;
    atomic_int holders;          // tensors
    atomic_int_least64_t length; // of the longest that has a pitch
    struct Block *children[2];   // in the pool's tree of idle blocks
} Block;

struct tenon_tensor {
    atomic_int references;
    Type type;
    Shape shape;
    Context *context; // NULL on the host
    Memory *memory;   // on the host, the elements; NULL if it only stands for a shape
    String **strings; // in place of `memory`, in a caller's tensor of strings; see text_tensor.h
    bool owns_memory;
    Context *pinner;  // of host memory that is this context's
    bool is_constant; // a result of shape arithmetic, on its way to a later segment
    bool is_image;    // over a texture, which may not give back what was written
    BufferPool *pool; // where `block` goes back to
    Block *block;
    Pitch pitch;
    UnreadErrors *unread_errors; // or NULL
    tenon_kind kind;
    struct {
        Tensor **items;
        int count;
    } items;          // of a sequence: a window on its store
    ItemStore *store; // or NULL
    Tensor *keys;     // of a map
    Tensor *values;
    Tensor *slab;       // in whose memory this header and its elements lie; or NULL
    int64_t spare_rows; // of a chunk of a scan output: room in its memory
    uint64_t *account;  // of the one run that has it: counts `charged_bytes` until it is freed
    uint64_t charged_bytes;
    void (*release)(void *user); // the caller's, called last
    void *user;
};

static inline size_t tensor_stored_bytes(const Tensor *tensor) {
    Shape shape = stored_shape(tensor->shape, tensor->pitch);
    return type_bytes(tensor->type, shape_count(&shape));
}

static inline size_t tensor_bytes(const Tensor *tensor) {
    return type_bytes(tensor->type, shape_count(&tensor->shape));
}

static inline TensorInfo tensor_info(const Tensor *tensor) {
    return (TensorInfo){.kind = tensor->kind,
                        .type = tensor->type,
                        .shape = tensor->shape,
                        .pitch = tensor->pitch,
                        .length = tensor->items.count,
                        .data = tensor->context ? NULL : tensor->memory,
                        .is_shape_only = !tensor->memory && tensor->kind == TENON_TENSOR &&
                                         tensor_bytes(tensor) > 0,
                        .is_constant = tensor->is_constant};
}

static inline bool tensor_is_on_host(const Tensor *tensor) {
    return !tensor->context && tensor->memory;
}

Status tensor_check_dense(const Tensor *tensor); // fails for a cache with gaps

// Fails in the child of a fork for memory that the parent's GPU holds or has pinned.
Status tensor_check_own(const Tensor *tensor);

// For a tensor whose memory the caller sees, so it refuses strings.
Status tensor_shape_from(Type type, const int64_t *dims, size_t rank, Shape *shape);

// On a buffer pool's device, or on the host if `pool` is NULL. The elements are not set.
Status tensor_new(BufferPool *pool, Type type, const Shape *shape, Tensor **tensor);

Status tensor_new_pitched(BufferPool *pool, Type type, const Shape *shape, Pitch pitch,
                          Tensor **tensor);

// On the host, with a copy of the elements that the compiler has computed.
Status tensor_from_info(const TensorInfo *info, Tensor **tensor);

// With no memory. NULL when the host's runs out.
Tensor *tensor_header(Context *context, Type type, const Shape *shape);

// An empty sequence or an absent optional.
Status tensor_container(tenon_kind kind, Type type, Tensor **tensor);

Status tensor_map(Tensor *keys, Tensor *values, Tensor **map); // it retains both

// Sequences (sequence.c). A copy shares its items, and changing one never changes another. Copying
// and changes at either end take constant time on average. A position must lie within the sequence.
Status sequence_copy(const Tensor *sequence, Tensor **copy);
Status sequence_insert(Tensor *sequence, int position, Tensor *item);
Status sequence_erase(Tensor *sequence, int position);
void item_store_release(ItemStore *store); // takes NULL too

static inline Status tensor_append(Tensor *sequence, Tensor *item) {
    return sequence_insert(sequence, sequence->items.count, item);
}

// Over a device's memory, which it frees, also when this fails.
Status tensor_adopt(Context *context, Memory *memory, Type type, const Shape *shape,
                    Tensor **tensor);

// For a tensor on a device. Both wait for it, and the host's side is dense (tensor_copy.c).
Status tensor_download(const Tensor *tensor, void *destination);
Status tensor_upload(const Tensor *tensor, const void *source);

static inline Tensor *tensor_retained(Tensor *tensor) {
    if (tensor) {
        tensor->references++;
    }
    return tensor;
}

void tensor_release(Tensor *tensor); // takes NULL too

BufferPool *buffer_pool_create(Context *context); // NULL when memory runs out
void buffer_pool_close(BufferPool *pool); // blocks that are still in use are freed when they return
Context *buffer_pool_context(const BufferPool *pool); // NULL, the host, for no pool
Status buffer_pool_take(BufferPool *pool, size_t bytes, Block **block);
void buffer_pool_return(BufferPool *pool, Block *block);

#endif
