// A merge sort, and top-k. The first launch sorts chunks of each row, and each later one merges
// WAYS neighbouring runs into one. Every run is cut off after the items that are to be kept.
#include "gpu/kernels/sort.h"

extern const char sort_wgsl[];

enum { CHUNK = 1024, WAYS = 8, MOST_SPARE_WORDS = 4 };

static int item_words(const Sort *sort) {
    return type_bits(sort->type) > 32 ? 3 : 2;
}

// A row's items, when each run covers `span` of its elements.
static int64_t item_count(const Sort *sort, int64_t span) {
    return sort->length / span * min_i64(span, sort->kept) +
           min_i64(sort->length % span, sort->kept);
}

// Launches write to the two sides of a row's workspace in turn. Side 2 starts at its end.
static int64_t side_start(const Sort *sort, int side) {
    int64_t items = (side > 0 ? item_count(sort, CHUNK) : 0) +
                    (side > 1 ? item_count(sort, (int64_t)CHUNK * WAYS) : 0);
    return sort->spare_words + items * item_words(sort);
}

int64_t sort_row_words(const Sort *sort) {
    return side_start(sort, sort->length > CHUNK ? 2 : !sort->concludes);
}

bool sort_fits(const Hardware *hardware, Type type, int64_t length, int64_t kept) {
    Sort sort = {.type = type, .spare_words = MOST_SPARE_WORDS, .length = length, .kept = kept};
    return length <= CHUNK ||
           (size_t)sort_row_words(&sort) <= hardware->limits->buffer_bytes / WORD_BYTES;
}

size_t sort_workspace(const Hardware *hardware, const Sort *sort) {
    int64_t bytes = sort_row_words(sort) * WORD_BYTES;
    int64_t fitting = (int64_t)hardware->limits->buffer_bytes / max_i64(bytes, 1);
    return (size_t)(min_i64(sort->rows, max_i64(fitting, 1)) * bytes);
}

Batch sort_batch(const Job *job, const Sort *sort, int64_t first_row) {
    int64_t bytes = sort_row_words(sort) * WORD_BYTES;
    int64_t fitting = bytes ? (int64_t)job->kernel->workspace.bytes / bytes : sort->rows;
    return (Batch){first_row, min_i64(fitting, sort->rows - first_row)};
}

// Leaves runs that cover `span` elements each.
static void launch_pass(Job *job, const Sort *sort, Batch batch, int pass, int64_t span) {
    bool concludes = sort->concludes && span >= sort->length;
    int64_t runs = ceil_div(sort->length, span);
    int64_t items = pass ? item_count(sort, span / WAYS) : runs * span;
    Shader *shader = job_launch(job, primitive_name(job->kernel->primitive), sort_wgsl);
    shader_grid(shader, ceil_div(batch.rows * items, pass ? MAX_THREADS : CHUNK), MAX_THREADS);
    shader_constant(shader, "CHUNK", CHUNK);
    shader_constant(shader, "WAYS", pass ? WAYS : 0);
    shader_constant(shader, "CONCLUDES", concludes);
    shader_constant(shader, "WORDS", item_words(sort));
    shader_uniform(shader, "rows", batch.rows);
    shader_uniform(shader, "items", items);
    shader_uniform(shader, "length", sort->length);
    shader_uniform(shader, "run_items", min_i64(span, sort->kept));
    shader_uniform(shader, "row_words", sort_row_words(sort));
    shader_uniform(shader, "destination", side_start(sort, pass % 2));
    shader_argument(shader, "first_row", batch.first_row);
    if (pass) {
        shader_uniform(shader, "origin", side_start(sort, 1 - pass % 2));
        shader_uniform(shader, "given_items", min_i64(span / WAYS, sort->kept));
    } else {
        shader_class(job, shader, sort->type);
        shader_constant(shader, "WANTS_MOST", sort->wants_most);
        shader_constant(shader, "IS_FLOAT", type_is_float(sort->type));
        shader_constant(shader, "IS_SIGNED",
                        type_class(sort->type) == CLASS_I32 || type_class(sort->type) == CLASS_I64);
        shader_uniform(shader, "span", span);
        shader_uniform(shader, "runs", runs);
        shader_expression(shader, "prologue", sort->values, TENON_UNDEFINED, &sort->walk);
    }
    if (concludes) {
        shader_finish(shader, job->kernel, &sort->walk);
    }
    if (pass || !concludes) {
        shader_workspace_words(shader);
    }
}

int64_t launch_sort(Job *job, const Sort *sort, Batch batch) {
    int64_t span = 1;
    while (span < min_i64(sort->length, CHUNK)) {
        span *= 2;
    }
    int pass = 0;
    launch_pass(job, sort, batch, pass, span);
    while (span < sort->length) {
        span *= WAYS;
        launch_pass(job, sort, batch, ++pass, span);
    }
    return side_start(sort, pass % 2);
}

// ---- Top-k

static Sort top_k_sort(const Kernel *kernel) {
    const Expression *values = &kernel->prologue;
    Walk walk = rows_walk(kernel);
    return (Sort){.values = values,
                  .walk = walk,
                  .type = values->steps[values->step_count - 1].type,
                  .wants_most = kernel->attributes.rows.reduction == REDUCE_MAX,
                  .concludes = true,
                  .rows = walk_extent(&walk, Y, &values->domain),
                  .length = walk_extent(&walk, Z, &values->domain),
                  .kept = walk_extent(&walk, Z, &kernel->epilogue.domain)};
}

size_t top_k_workspace(const Hardware *hardware, const Kernel *kernel) {
    Sort sort = top_k_sort(kernel);
    return sort_workspace(hardware, &sort);
}

void translate_top_k(Job *job) {
    Sort sort = top_k_sort(job->kernel);
    for (Batch batch = sort_batch(job, &sort, 0); batch.rows;
         batch = sort_batch(job, &sort, batch.first_row + batch.rows)) {
        launch_sort(job, &sort, batch);
    }
}
