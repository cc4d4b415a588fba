// Attention for a few queries, as in a decoder's step: a workgroup for each. Many keys are shared
// out among several, whose results a second launch merges.
#include <string.h>

#include "gpu/kernels/kernels.h"

extern const char decode_append_wgsl[];

enum {
    MOST_QUERIES = 4,
    MOST_OWN_KEYS = 16,
    SCORERS = 4,                    // the threads that score a key, without shuffles
    KEY_STEP = 64,                  // the keys of a pass are a multiple of it
    PASS_BYTES = 120 * 1024,        // of keys and values, which wait in registers
    FIXED_SHARED_BYTES = 10 * 1024, // beside a pass's scores
    UNSPLIT_KEYS = 1024,            // take less time than one more launch
    LEAST_PART_KEYS = 256,
    MOST_SPLITS = 32,
    GROUPS_PER_CORE = 2,
    MERGING_THREADS = MAX_HEAD / VEC4
};

typedef struct Split {
    int64_t rows; // the queries of all batches
    int64_t keys;
    int64_t value_vec4s;
    int64_t parts;
    int64_t part_keys;
} Split;

bool is_decode_attention(const Hardware *hardware, const Kernel *kernel) {
    const Shape *scores = &kernel->prologue.domain;
    return kernel->primitive == PRIM_ATTENTION &&
           (kernel->attributes.attention.has_slack ||
            (scores->dims[scores->rank - 2] <= MOST_QUERIES && !hardware->forced_tile));
}

static int64_t part_bytes(const Split *split) {
    return split->rows * (split->value_vec4s + 1) * VEC4_BYTES;
}

static Split split_keys(const Hardware *hardware, const Kernel *kernel, size_t budget) {
    const Shape *scores = &kernel->prologue.domain;
    int last = scores->rank - 1;
    Split split = {.rows = shape_product(scores, 0, last),
                   .keys = scores->dims[last],
                   .value_vec4s = kernel->epilogue.domain.dims[last] / VEC4};
    int64_t parts = split.keys <= UNSPLIT_KEYS
                        ? 1
                        : min_i64((int64_t)hardware->cores * GROUPS_PER_CORE / split.rows,
                                  min_i64(split.keys / LEAST_PART_KEYS, MOST_SPLITS));
    parts = hardware->forced_splits ? hardware->forced_splits : parts;
    parts = max_i64(1, min_i64(parts, (int64_t)budget / part_bytes(&split)));
    split.part_keys =
        round_up(ceil_div(split.keys, parts), hardware->forced_splits ? 1 : LEAST_PART_KEYS);
    split.parts = ceil_div(split.keys, split.part_keys);
    return split;
}

size_t decode_attention_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget) {
    Split split = split_keys(hardware, kernel, budget);
    return split.parts > 1 ? (size_t)(split.parts * part_bytes(&split)) : 0;
}

// ---- The maps that have joined it; see Kernel

// (head, 0, column) of a map that stores whole heads.
static Walk head_walk(const Kernel *map, int64_t head) {
    Axes within = 0;
    for (int axis = 0; axis < map->output.view.shape.rank; axis++) {
        within |= map->output.view.strides[axis] < head ? axis_bit(axis) : 0;
    }
    Walk walk = {.lanes = VEC4};
    walk_add_ordered(&walk, X, &map->output.view, ~within);
    walk_add_ordered(&walk, Z, &map->output.view, within);
    return walk;
}

// WebGPU cannot bind a buffer for reading beside writing, so both go through the store's binding.
static void add_cache(Shader *shader, const char *name, const Operand *cache, const Access *store) {
    Walk walk = attention_walk(cache->view.shape.rank);
    int binding_count = shader->key.binding_count;
    shader_input(shader, name, cache, &walk);
    Access *read = &shader->key.accesses[shader->key.access_count - 1];
    read->binding = store->binding;
    read->shares_binding = true;
    shader->key.binding_count = binding_count;
}

static void add_siblings(Shader *shader, const Kernel *kernel, int64_t rows) {
    static const char *const names[][3] = {{"new_key", "key_cache", "key"},
                                           {"new_value", "value_cache", "value"}};
    const Kernel *maps[] = {kernel->sibling, kernel->sibling->sibling};
    const Kernel *query = maps[1]->sibling;
    int last = kernel->prologue.domain.rank - 1;
    int64_t head = kernel->inputs[0].view.shape.dims[last];
    Walk walk = query ? head_walk(query, head) : attention_walk(last + 1);
    shader_preface(shader, decode_append_wgsl);
    shader_constant(shader, "NEW_KEY", MAX_HEAD / VEC4);
    shader_constant(shader, "NEW_VALUE", 2 * MAX_HEAD / VEC4);
    shader_uniform(shader, "sharers", rows * head / shape_count(&maps[0]->epilogue.domain));
    if (query) {
        shader_expression(shader, "query", &query->epilogue, TENON_UNDEFINED, &walk);
    } else {
        shader_input(shader, "query", &kernel->inputs[0], &walk);
    }
    const Step *bias = &kernel->prologue.steps[kernel->prologue.step_count - 1];
    shader_constant(shader, "MAY_HIDE", bias->kind != STEP_IMMEDIATE || bias->immediate.real != 0);
    walk = attention_walk(last + 1);
    walk.lanes = 1;
    shader_expression(shader, "bias", &kernel->prologue, TENON_UNDEFINED, &walk);
    for (int at = 0; at < COUNT_OF(maps); at++) {
        const Operand *cache = &kernel->inputs[1 + at];
        walk = head_walk(maps[at], cache->view.shape.dims[last]);
        shader_expression(shader, names[at][0], &maps[at]->epilogue, TENON_UNDEFINED, &walk);
        const Access *store = &shader->key.accesses[shader->key.access_count];
        shader_map_output(shader, names[at][1], maps[at], &walk);
        add_cache(shader, names[at][2], cache, store);
    }
}

// ---- The launches

// ACROSS threads weigh a value. With shuffles they also score its key. Without, a workgroup may
// take only some of the columns, which puts more cores to work on the same scores.
static int64_t choose_across(const Hardware *hardware, const Split *split, int64_t head_vec4s) {
    bool has_shuffles = hardware->dialect->has_shuffles;
    int64_t across = VEC4;
    while (across < max_i64(has_shuffles ? head_vec4s : 0, split->value_vec4s) &&
           (has_shuffles ||
            split->rows * split->parts * ceil_div(split->value_vec4s, across) > hardware->cores)) {
        across *= 2;
    }
    return across;
}

// The more keys a pass has, the fewer times the workgroup waits for memory. Their number does not
// follow a KV cache's length, which would take new pipelines.
static int64_t choose_own_keys(const Job *job, const Split *split, int64_t head_vec4s,
                               int64_t across) {
    const Hardware *hardware = job->hardware;
    if (hardware->dialect->has_shuffles) {
        return min_i64(across, MOST_OWN_KEYS);
    }
    int64_t key_bytes =
        (int64_t)type_bytes(job->kernel->inputs[1].type, (head_vec4s + across) * VEC4);
    int64_t keys = min_i64(PASS_BYTES / key_bytes,
                           (hardware->shared_bytes - FIXED_SHARED_BYTES) / SCORERS / WORD_BYTES);
    keys = min_i64(keys, MOST_OWN_KEYS * MAX_THREADS / across);
    keys = job->kernel->sizes_vary ? keys : min_i64(keys, round_up(split->part_keys, KEY_STEP));
    return max_i64(keys / KEY_STEP, 1) * KEY_STEP * across / MAX_THREADS;
}

static bool reads_vec4s(const Shader *shader) {
    bool reads = true;
    for (const Access *access = shader->key.accesses;
         access < shader->key.accesses + shader->key.access_count; access++) {
        reads = reads && (access->spread == SPREAD_VEC4 ||
                          (strcmp(access->name, "key") != 0 && strcmp(access->name, "value") != 0));
    }
    return reads;
}

static void launch(Job *job, const Split *split, bool gathers, bool concludes) {
    const Kernel *kernel = job->kernel;
    const Shape *queries = &kernel->inputs[0].view.shape;
    int64_t head_vec4s = queries->dims[queries->rank - 1] / VEC4;
    int64_t across = choose_across(job->hardware, split, head_vec4s);
    int64_t bands = ceil_div(split->value_vec4s, across);
    bool appends = gathers && kernel->sibling;
    Shader *shader = job_launch(job, "attention", job->hardware->dialect->decode_attention);
    shader_grid(shader, split->rows * (gathers ? split->parts * bands : 1),
                gathers ? MAX_THREADS : MERGING_THREADS);
    shader_constant(shader, "GATHERS", gathers);
    shader_constant(shader, "CONCLUDES", concludes);
    shader_constant(shader, "APPENDS", appends);
    shader_constant(shader, "ACROSS", across);
    shader_constant(shader, "BANDS", bands);
    shader_constant(shader, "OWN_KEYS", choose_own_keys(job, split, head_vec4s, across));
    shader_constant(shader, "SCORERS", SCORERS);
    shader_constant(shader, "HEAD_VEC4S", head_vec4s);
    shader_constant(shader, "VALUE_VEC4S", split->value_vec4s);
    shader_constant(shader, "HAS_ONE_QUERY", queries->dims[queries->rank - 2] == 1);
    shader_uniform(shader, "parts", split->parts);
    shader_uniform(shader, "part_keys", split->part_keys);
    shader_attention_sizes(shader, kernel);

    Operand parts = workspace_operand(
        TENON_FLOAT32, SHAPE(split->rows, split->parts, (split->value_vec4s + 1) * VEC4));
    Walk whole = walk_plain(COORDINATES, VEC4);
    Walk results = attention_walk(queries->rank);
    // Siblings share bindings, whose types a map's output settles. So one of those comes last.
    if (!gathers) {
        shader_input(shader, "parts", &parts, &whole);
    }
    if (concludes) {
        shader_expression(shader, "epilogue", &kernel->epilogue, kernel->type, &results);
        shader_map_output(shader, "output", kernel, &results);
    } else {
        shader_output(shader, ROLE_WRITE, &parts, &whole);
    }
    shader_constant(shader, "HAS_SLACK", kernel->attributes.attention.has_slack);
    if (gathers && kernel->attributes.attention.has_slack) {
        shader_slack(shader, &kernel->inputs[3]);
    }
    if (appends) {
        add_siblings(shader, kernel, split->rows);
    } else if (gathers) {
        shader_attention_inputs(shader, kernel);
    }
    shader_constant(shader, "IS_VEC4", reads_vec4s(shader));
}

void translate_decode_attention(Job *job) {
    Split split = split_keys(job->hardware, job->kernel, job->kernel->workspace.bytes);
    launch(job, &split, true, split.parts == 1);
    if (split.parts > 1) {
        launch(job, &split, false, true);
    }
}
