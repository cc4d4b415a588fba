// Chooses the blocks of attention on matrix units.
#include "providers/webgpu/kernels/units.h"

extern const char attention_units_wgsl[];

// Subgroups along the queries and along the keys, and each one's fragments of keys.
static const struct {
    int down;
    int across;
    int own;
} blockings[] = {{2, 4, 1}, {2, 2, 1}};

typedef struct Blocks {
    UnitGroup group;
    int threads;
    int64_t queries;
    int64_t keys;
    int64_t padded_head;
    int64_t chunks; // of the values' columns, each as wide as a block of keys
} Blocks;

// The template has no tests for remainders, so the threads must share all items out evenly.
static bool fit_blocks(const Hardware *hardware, int index, int64_t head, int64_t values,
                       Blocks *blocks) {
    const MatrixUnit *unit = &hardware->unit;
    int down = blockings[index].down;
    int across = blockings[index].across;
    int threads = units_threads(hardware, down * across);
    int64_t queries = (int64_t)down * unit->m;
    int64_t keys = (int64_t)across * blockings[index].own * unit->n;
    int64_t padded_head = round_up(head, unit->k);
    int64_t chunks = ceil_div(values, keys);
    int64_t head_pitch = padded_head / VEC4 + OPERAND_PADDING;
    int64_t streamed = keys * max_i64(head_pitch, chunks * keys / VEC4 + OPERAND_PADDING) +
                       queries * (keys / VEC4 + OPERAND_PADDING);
    UnitGroup group = {down, across, max_i64(streamed, queries * head_pitch),
                       queries * (keys / VEC4 + SUM_PADDING)};
    *blocks = (Blocks){group, threads, queries, keys, padded_head, chunks};
    int64_t exchange_bytes = (int64_t)(threads + 2 * VEC4) * WORD_BYTES;
    return threads <= MAX_THREADS && threads % queries == 0 && keys % unit->k == 0 &&
           queries * keys / VEC4 % threads == 0 && keys * padded_head / VEC4 % threads == 0 &&
           keys * keys / VEC4 % threads == 0 &&
           units_shared_bytes(group.operand_vec4s, group.sum_vec4s) + exchange_bytes <=
               hardware->shared_bytes;
}

// The first blocks that have no more keys than the values have columns. Small ones are fastest,
// since several workgroups then fit a core.
static bool choose_blocks(const Hardware *hardware, const Kernel *kernel, Blocks *blocks) {
    const Shape *domain = &kernel->epilogue.domain;
    int last = domain->rank - 1;
    for (int index = 0; index < COUNT_OF(blockings); index++) {
        if (fit_blocks(hardware, index, kernel->inputs[0].view.shape.dims[last], domain->dims[last],
                       blocks) &&
            (blocks->keys < 2 * domain->dims[last] || index == COUNT_OF(blockings) - 1)) {
            return true;
        }
    }
    return false;
}

bool translate_attention_on_units(Job *job) {
    const Hardware *hardware = job->hardware;
    const Kernel *kernel = job->kernel;
    const Shape *domain = &kernel->epilogue.domain;
    int last = domain->rank - 1;
    Walk walk = attention_walk(domain->rank);
    int64_t batches = walk_extent(&walk, X, domain);
    Blocks blocks;
    if (!units_take(hardware, kernel, kernel->inputs[0].type) ||
        !units_take(hardware, kernel, kernel->type) || !choose_blocks(hardware, kernel, &blocks)) {
        return false;
    }
    int64_t count = ceil_div(domain->dims[last - 1], blocks.queries);
    Shader *shader = job_launch(job, "attention_units", attention_units_wgsl);
    shader_grid(shader, batches * count, blocks.threads);
    shader_units(hardware, shader, &blocks.group);
    shader_constant(shader, "KEYS", blocks.keys);
    shader_constant(shader, "HEAD", kernel->inputs[0].view.shape.dims[last]);
    shader_constant(shader, "PADDED_HEAD", blocks.padded_head);
    shader_constant(shader, "VALUES", domain->dims[last]);
    shader_constant(shader, "CHUNKS", blocks.chunks);
    shader_constant(shader, "OWN_VEC4S", blocks.queries * blocks.keys / VEC4 / blocks.threads);
    shader_uniform(shader, "blocks", count);
    shader_attention(shader, kernel);
    return true;
}
