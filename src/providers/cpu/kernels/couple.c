// Pairwise coupling. With r[i][j] as the chance of class i against class j, it looks for the p of
// sum 1 that makes p Q p least, where Q[i][j] = -r[i][j] r[j][i] and Q[i][i] = sum of r[j][i]^2.
// There, each element of Q p equals p Q p. A sweep moves each element of p in turn towards that.
#include <math.h>

#include "providers/cpu/kernels/classical.h"

enum { TASK_PAIRS = 4096, STEPS_PER_PAIR = 64 };

typedef struct CouplePlan {
    int64_t rows;
    int64_t height; // of a task
    int64_t classes;
    int64_t pairs;
    size_t q;
    size_t slopes;
    size_t results;
} CouplePlan;

static void make_q(const float *pairs, int64_t classes, float *q) {
    for (int64_t i = 0; i < classes; i++) {
        q[(i * classes) + i] = 0;
    }
    for (int64_t i = 0; i < classes; i++) {
        for (int64_t j = i + 1; j < classes; j++) {
            float wins = *pairs++;
            float loses = 1 - wins;
            q[(i * classes) + j] = q[(j * classes) + i] = -wins * loses;
            q[(i * classes) + i] += loses * loses;
            q[(j * classes) + j] += wins * wins;
        }
    }
}

// Sets `slopes` to Q p, and returns p Q p.
static float measure(const float *q, const float *p, int64_t classes, float *slopes) {
    float value = 0;
    for (int64_t i = 0; i < classes; i++) {
        slopes[i] = 0;
        for (int64_t j = 0; j < classes; j++) {
            slopes[i] += q[(i * classes) + j] * p[j];
        }
        value += p[i] * slopes[i];
    }
    return value;
}

static void sweep(const float *q, float *p, int64_t classes, float *slopes, float value) {
    for (int64_t i = 0; i < classes; i++) {
        const float *row = q + (i * classes);
        float step = (value - slopes[i]) / row[i];
        float total = 1 + step;
        value = (value + (step * ((step * row[i]) + (2 * slopes[i])))) / (total * total);
        p[i] += step;
        for (int64_t j = 0; j < classes; j++) {
            slopes[j] = (slopes[j] + (step * row[j])) / total;
            p[j] /= total;
        }
    }
}

static void solve(const float *q, int64_t classes, float *slopes, float *p) {
    for (int64_t i = 0; i < classes; i++) {
        p[i] = 1 / (float)classes;
    }
    for (int done = 0; done < COUPLING_SWEEPS; done++) {
        float value = measure(q, p, classes, slopes);
        bool is_close = true;
        for (int64_t i = 0; i < classes; i++) {
            is_close = is_close && fabsf(slopes[i] - value) < COUPLING_TOLERANCE / (float)classes;
        }
        if (is_close) {
            return;
        }
        sweep(q, p, classes, slopes, value);
    }
}

static void run_couple(const Job *job, Worker *worker, int64_t index) {
    const CouplePlan *plan = job->plan;
    Region region = {index * plan->height, 0, {0, plan->classes}};
    region.extent.rows = min_i64(plan->height, plan->rows - region.row);
    const float *pairs = input_start(job, worker, 0);
    float *q = scratch_at(worker, plan->q);
    float *results = scratch_at(worker, plan->results);
    for (int64_t row = 0; row < region.extent.rows; row++) {
        make_q(pairs + ((region.row + row) * plan->pairs), plan->classes, q);
        solve(q, plan->classes, scratch_at(worker, plan->slopes), results + (row * plan->classes));
    }
    fused_run(&job->epilogue, worker, &region, dense_plane(results, plan->classes));
}

bool plan_couple(Job *job) {
    CouplePlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !job_compile_over(job, &job->epilogue, &(AxisList){1, {0}}, &(AxisList){1, {1}})) {
        return false;
    }
    plan->rows = job->kernel->epilogue.domain.dims[0];
    plan->classes = job->kernel->epilogue.domain.dims[1];
    plan->pairs = job->kernel->inputs[0].view.shape.dims[1];
    plan->height = min_i64(plan->rows, ceil_div(TASK_PAIRS, plan->pairs));
    plan->q = job_reserve(job, plan->classes * plan->classes, sizeof(float));
    plan->slopes = job_reserve(job, plan->classes, sizeof(float));
    plan->results = job_reserve(job, plan->height * plan->classes, sizeof(float));
    job->task = run_couple;
    job->task_count = ceil_div(plan->rows, plan->height);
    job->work += (double)plan->rows * (double)plan->pairs * STEPS_PER_PAIR;
    return true;
}
