// Scatter. A task has its own positions of the outer axis, so no two write to the same element.
#include <string.h>

#include "providers/cpu/job.h"

enum { RUN_ELEMENTS = 256, SHORT_RUN = 16, SCALAR_STEPS = 4 };
enum { SHARING_ROWS = 8 }; // outer positions with the same indices, which one task sums together

// Combines `count` updates into as many elements of the output.
static void combine(const Job *job, const Elements *out, const Elements *updates, int64_t count) {
    Reduction reduction = job->kernel->attributes.scatter.reduction;
    const TypeInfo *info = type_info(out->type);
    Extent extent = {1, count};
    if (reduction == REDUCE_LAST && info->bits >= 8) {
        Plane to = elements_plane(out);
        Plane from = elements_plane(updates);
        if (count == 1) {
            memcpy(to.data, from.data, (size_t)info->bits / 8);
        } else {
            plane_move(job->isa, info->bits / 8, to, from, extent);
        }
        return;
    }
    Number old_numbers[RUN_ELEMENTS];
    Number new_numbers[RUN_ELEMENTS];
    Plane old = dense_plane(old_numbers, count);
    Plane new = dense_plane(new_numbers, count);
    plane_load(job->isa, new, updates, extent);
    if (reduction != REDUCE_LAST) {
        plane_load(job->isa, old, out, extent);
        plane_apply(job->isa, reduction_function(reduction), info->computes_in, new, old, new,
                    extent);
    }
    plane_store(job->isa, out, new, extent);
}

// With a single column, its rows become the columns, which all go to the one column of `out`.
static void scatter_each(const Job *job, Elements out, Elements indices, Elements updates) {
    const Kernel *kernel = job->kernel;
    const int64_t *dims = kernel->inputs[1].view.shape.dims;
    Extent extent = {dims[1], dims[2]};
    if (extent.columns == 1) {
        extent = (Extent){1, dims[1]};
        indices.column_stride = indices.row_stride;
        updates.column_stride = updates.row_stride;
        out.column_stride = 0;
    }
    Scattering scattering = {elements_plane(&out),
                             elements_plane(&indices),
                             elements_plane(&updates),
                             extent,
                             kernel->output.view.shape.dims[1],
                             kernel->attributes.scatter.reduction};
    plain_loops(type_class(out.type))->scatter(&scattering);
}

static bool has_dense_sums(const Kernel *kernel) {
    return kernel->output.type == TENON_FLOAT32 && kernel->output.view.shape.dims[2] == 1 &&
           kernel->attributes.scatter.reduction == REDUCE_SUM &&
           kernel->output.view.strides[1] == 1 && kernel->inputs[0].view.strides[1] == 1 &&
           kernel->inputs[1].view.strides[1] == 1;
}

// The outer positions from `first` on, as rows.
static Plane outer_rows(const Worker *worker, const Operand *operand, int64_t first) {
    Elements rows = operand_matrix(worker, operand, first * operand->view.strides[0]);
    return dense_plane(elements_plane(&rows).data, operand->view.strides[0]);
}

static void run_sums(const Job *job, Worker *worker, int64_t index) {
    const Kernel *kernel = job->kernel;
    const int64_t *dims = kernel->inputs[1].view.shape.dims;
    int64_t first = dims[0] * index / job->task_count;
    job->isa->scatter_sums(
        &(SumScattering){outer_rows(worker, &kernel->output, first),
                         outer_rows(worker, &kernel->inputs[0], first).data,
                         outer_rows(worker, &kernel->inputs[1], first),
                         {(dims[0] * (index + 1) / job->task_count) - first, dims[1]},
                         kernel->output.view.shape.dims[1]});
}

// Each update is a dense row, which is combined with one of the output's where that lies.
static void combine_rows(const Job *job, Plane out, Plane indices, Plane updates) {
    const Kernel *kernel = job->kernel;
    const int64_t *dims = kernel->output.view.shape.dims;
    int64_t size = type_bits(kernel->output.type) / 8;
    Reduction reduction = kernel->attributes.scatter.reduction;
    MapFunction function = reduction_function(reduction);
    MapLoop loop = map_loop(job->isa, function, type_class(kernel->output.type));
    Mapping mapping = {
        .out = out, .in = {out, updates}, .extent = {1, dims[2]}, .function = function};
    for (int64_t row = 0; row < kernel->inputs[1].view.shape.dims[1]; row++) {
        int64_t index = ((const int32_t *)indices.data)[row * indices.row_stride];
        if (index < 0 || index >= dims[1]) {
            continue;
        }
        mapping.out.data = mapping.in[0].data = plane_from(out, index, 0, size).data;
        mapping.in[1].data = plane_from(updates, row, 0, size).data;
        if (reduction == REDUCE_LAST) {
            memcpy(mapping.out.data, mapping.in[1].data, (size_t)(dims[2] * size));
        } else {
            loop(&mapping);
        }
    }
}

static void run_scatter(const Job *job, Worker *worker, int64_t outer) {
    const Kernel *kernel = job->kernel;
    const View *view = &kernel->output.view;
    Elements indices =
        operand_matrix(worker, &kernel->inputs[0], outer * kernel->inputs[0].view.strides[0]);
    Elements updates =
        operand_matrix(worker, &kernel->inputs[1], outer * kernel->inputs[1].view.strides[0]);
    Elements out = operand_matrix(worker, &kernel->output, outer * view->strides[0]);
    int64_t inner = view->shape.dims[2];
    int64_t run = indices.column_stride == 0 ? RUN_ELEMENTS : 1;
    if (type_is_native(out.type) && min_i64(run, inner) < SHORT_RUN) {
        scatter_each(job, out, indices, updates);
        return;
    }
    bool replaces = kernel->attributes.scatter.reduction == REDUCE_LAST;
    if (HAS_RARE_PATHS && run > 1 && type_bits(out.type) >= (replaces ? 8 : 32) &&
        out.column_stride == 1 && updates.column_stride == 1) {
        combine_rows(job, elements_plane(&out), elements_plane(&indices), elements_plane(&updates));
        return;
    }
    for (int64_t j = 0; j < kernel->inputs[1].view.shape.dims[1]; j++) {
        for (int64_t i = 0; i < inner; i += run) {
            int64_t index =
                ((const int32_t *)indices
                     .data)[indices.offset + j * indices.row_stride + i * indices.column_stride];
            if (index >= 0 && index < view->shape.dims[1]) {
                Elements to = out;
                Elements from = updates;
                to.offset += index * out.row_stride + i * out.column_stride;
                from.offset += j * updates.row_stride + i * updates.column_stride;
                combine(job, &to, &from, min_i64(run, inner - i));
            }
        }
    }
}

bool plan_scatter(Job *job) {
    job->task = run_scatter;
    job->task_count = job->kernel->output.view.shape.dims[0];
    job->work = (double)shape_count(&job->kernel->inputs[1].view.shape) * SCALAR_STEPS;
    if (HAS_RARE_PATHS && has_dense_sums(job->kernel)) {
        job->task = run_sums;
        if (job->kernel->inputs[0].view.strides[0] == 0) {
            job->task_count = max_i64(ceil_div(job->task_count, SHARING_ROWS),
                                      min_i64(job->task_count, job->threads));
        }
    }
    return true;
}
