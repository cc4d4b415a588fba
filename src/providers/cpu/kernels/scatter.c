// Scatter. A task has one position of the outer axis, so no two write to the same element.
#include <string.h>

#include "providers/cpu/job.h"

enum { RUN_ELEMENTS = 256, SHORT_RUN = 16, SCALAR_STEPS = 4 };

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
    bool is_dense = dims[2] == 1 && out.row_stride == 1 && indices.column_stride == 1 &&
                    updates.column_stride == 1;
    if (is_dense && out.type == TENON_FLOAT32 && scattering.reduction == REDUCE_SUM) {
        job->isa->scatter_sums(&scattering);
    } else {
        plain_loops(type_class(out.type))->scatter(&scattering);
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
    return true;
}
