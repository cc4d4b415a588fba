// Attention for a few queries, as in a decoder's step: a workgroup for each. Many keys are shared
// out among several, whose results a second launch merges.
#include "gpu/kernels/kernels.h"

enum {
    MOST_QUERIES = 4,
    MOST_OWN_KEYS = 16,
    UNSPLIT_KEYS = 1024, // take less time than one more launch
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

static void launch(Job *job, const Split *split, bool gathers, bool concludes) {
    const Kernel *kernel = job->kernel;
    const Shape *queries = &kernel->inputs[0].view.shape;
    int64_t head_vec4s = queries->dims[queries->rank - 1] / VEC4;
    int64_t across = VEC4;
    while (across < max_i64(head_vec4s, split->value_vec4s)) {
        across *= 2;
    }
    Shader *shader = job_launch(job, "attention", job->hardware->dialect->decode_attention);
    shader_grid(shader, split->rows * (gathers ? split->parts : 1),
                gathers ? MAX_THREADS : MERGING_THREADS);
    shader_constant(shader, "GATHERS", gathers);
    shader_constant(shader, "CONCLUDES", concludes);
    shader_constant(shader, "ACROSS", across);
    shader_constant(shader, "OWN_KEYS", min_i64(across, MOST_OWN_KEYS));
    shader_constant(shader, "HEAD_VEC4S", head_vec4s);
    shader_constant(shader, "VALUE_VEC4S", split->value_vec4s);
    shader_uniform(shader, "parts", split->parts);
    shader_uniform(shader, "part_keys", split->part_keys);
    shader_attention_sizes(shader, kernel);

    Operand parts = workspace_operand(
        TENON_FLOAT32, SHAPE(split->rows, split->parts, (split->value_vec4s + 1) * VEC4));
    Walk whole = walk_plain(COORDINATES, VEC4);
    Walk results = attention_walk(queries->rank);
    shader_constant(shader, "HAS_SLACK", kernel->attributes.attention.has_slack);
    if (gathers && kernel->attributes.attention.has_slack) {
        shader_slack(shader, &kernel->inputs[3]);
    }
    if (gathers) {
        shader_attention_inputs(shader, kernel);
    } else {
        shader_input(shader, "parts", &parts, &whole);
    }
    if (concludes) {
        shader_finish(shader, kernel, &results);
    } else {
        shader_output(shader, ROLE_WRITE, &parts, &whole);
    }
}

void translate_decode_attention(Job *job) {
    Split split = split_keys(job->hardware, job->kernel, job->kernel->workspace.bytes);
    launch(job, &split, true, split.parts == 1);
    if (split.parts > 1) {
        launch(job, &split, false, true);
    }
}
