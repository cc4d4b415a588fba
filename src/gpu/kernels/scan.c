// Scans: running reductions along rows.
#include "gpu/kernels/kernels.h"

extern const char scan_wgsl[];

enum {
    FEW_ROWS = 32,
    SHORT_ROW = 64,
    LEAST_SHARE = 8, // of elements for each thread, below which splitting a row does not pay
    GROUPS_PER_CORE = 8,
    TOTAL_BYTES = 8 // of the widest type
};

typedef struct Scan {
    Walk walk;
    int64_t rows;
    int64_t length;
    int group_size; // the threads of one workgroup that share a row
    int64_t parts;  // the workgroups that share a row
} Scan;

static Scan divide_scan(const Hardware *hardware, const Kernel *kernel, size_t budget) {
    Scan scan = {.walk = rows_walk(kernel), .group_size = 1, .parts = 1};
    scan.rows = walk_extent(&scan.walk, Y, &kernel->prologue.domain);
    scan.length = walk_extent(&scan.walk, Z, &kernel->prologue.domain);
    if (scan.rows >= (int64_t)hardware->cores * MAX_THREADS ||
        (scan.rows > FEW_ROWS && scan.length <= SHORT_ROW)) {
        return scan;
    }
    int64_t parts = min_i64(scan.length / MAX_THREADS / LEAST_SHARE,
                            (int64_t)hardware->cores * GROUPS_PER_CORE / scan.rows);
    parts = hardware->forced_splits ? hardware->forced_splits : parts;
    scan.parts = max_i64(1, min_i64(parts, (int64_t)budget / TOTAL_BYTES / scan.rows));
    scan.group_size = MAX_THREADS;
    return scan;
}

size_t scan_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget) {
    Scan scan = divide_scan(hardware, kernel, budget);
    return scan.parts > 1 ? (size_t)(scan.rows * scan.parts * TOTAL_BYTES) : 0;
}

// A row that is split takes two launches: one leaves each part's total, and one concludes.
static void launch_scan(Job *job, const Scan *scan, bool concludes) {
    const Kernel *kernel = job->kernel;
    Operand totals = workspace_operand(type_widened(kernel->type), SHAPE(scan->rows, scan->parts));
    Walk matrix = walk_plain(2, 1);
    Shader *shader = job_launch(job, "scan", scan_wgsl);
    shader_grid(shader, ceil_div(scan->rows * scan->group_size, MAX_THREADS) * scan->parts,
                MAX_THREADS);
    shader_reduction(job, shader, kernel->type, kernel->attributes.rows.reduction);
    shader_constant(shader, "GROUP_SIZE", scan->group_size);
    shader_constant(shader, "IS_SPLIT", scan->parts > 1);
    shader_constant(shader, "CONCLUDES", concludes);
    shader_uniform(shader, "rows", scan->rows);
    shader_uniform(shader, "length", scan->length);
    shader_uniform(shader, "parts", scan->parts);
    shader_uniform(shader, "share", ceil_div(scan->length, scan->group_size * scan->parts));
    shader_expression(shader, "prologue", &kernel->prologue, TENON_UNDEFINED, &scan->walk);
    if (!concludes) {
        shader_output(shader, ROLE_WRITE, &totals, &matrix);
        return;
    }
    if (scan->parts > 1) {
        shader_input(shader, "part_totals", &totals, &matrix);
    }
    shader_finish(shader, kernel, &scan->walk);
}

void translate_scan(Job *job) {
    Scan scan = divide_scan(job->hardware, job->kernel, job->kernel->workspace.bytes);
    if (scan.parts > 1) {
        launch_scan(job, &scan, false);
    }
    launch_scan(job, &scan, true);
}
