// Attention, a block of keys at a time, without ever storing the scores.
#include "providers/webgpu/kernels/kernels.h"
#include "providers/webgpu/kernels/units.h"

extern const char attention_wgsl[];

enum { MOST_UNROLLED = 4 };

// A thread holds four queries' scores for a few keys, and their sums for a few value columns.
typedef struct Blocking {
    int down;   // threads along the queries
    int across; // and along the keys
    int own_keys;
} Blocking;

// The first that fits the device's workgroup memory is used. The last fits any head in 16 KiB.
static const Blocking blockings[] = {{8, 16, 2}, {4, 16, 2}, {2, 16, 2}, {4, 16, 1},
                                     {2, 16, 1}, {1, 16, 1}, {1, 8, 1}};

static int64_t shared_bytes(Blocking blocking, int64_t head_vec4s, int64_t value_vec4s) {
    int64_t keys = (int64_t)blocking.across * blocking.own_keys;
    return VEC4_BYTES *
           (blocking.down * VEC4 * (head_vec4s + 1) + keys * max_i64(head_vec4s + 1, value_vec4s) +
            blocking.down * (keys + 1 + blocking.across + 1) + 2);
}

static Blocking choose_blocking(const Hardware *hardware, int64_t head_vec4s, int64_t value_vec4s) {
    int index = 0;
    while (index < COUNT_OF(blockings) - 1 &&
           shared_bytes(blockings[index], head_vec4s, value_vec4s) > hardware->shared_bytes) {
        index++;
    }
    return blockings[index];
}

// The largest power of two, up to `most`, that divides the count.
static int64_t unrolled(int64_t count, int64_t most) {
    return min_i64(count & -count, most);
}

void translate_attention(Job *job) {
    if (translate_attention_on_units(job)) {
        return;
    }
    const Kernel *kernel = job->kernel;
    const Shape *domain = &kernel->epilogue.domain;
    int last = domain->rank - 1;
    Walk walk = attention_walk(domain->rank);
    int64_t batches = walk_extent(&walk, X, domain);
    int64_t queries = domain->dims[last - 1];
    int64_t head_vec4s = kernel->inputs[0].view.shape.dims[last] / VEC4;
    int64_t value_vec4s = domain->dims[last] / VEC4;
    Blocking blocking = choose_blocking(job->hardware, head_vec4s, value_vec4s);
    int64_t blocks = ceil_div(queries, (int64_t)blocking.down * VEC4);

    int64_t slices = blocking.across % value_vec4s == 0 ? blocking.across / value_vec4s : 1;

    Shader *shader = job_launch(job, "attention", attention_wgsl);
    shader_grid(shader, batches * blocks, blocking.down * blocking.across);
    shader_constant(shader, "DOWN", blocking.down);
    shader_constant(shader, "ACROSS", blocking.across);
    shader_constant(shader, "OWN_KEYS", blocking.own_keys);
    shader_constant(shader, "OWN_VEC4S", ceil_div(value_vec4s, blocking.across));
    shader_constant(shader, "SLICES", slices);
    shader_constant(shader, "UNROLLED", unrolled(head_vec4s, MOST_UNROLLED));
    shader_constant(shader, "UNROLLED_KEYS",
                    unrolled((int64_t)blocking.across * blocking.own_keys / slices,
                             (int64_t)VEC4 * MOST_UNROLLED));
    shader_constant(shader, "HEAD_VEC4S", head_vec4s);
    shader_constant(shader, "VALUE_VEC4S", value_vec4s);
    shader_uniform(shader, "blocks", blocks);
    shader_attention(shader, kernel);
}
