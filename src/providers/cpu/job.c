// What the planners and the tasks of all primitives share.
#include "providers/cpu/job.h"

void *job_new_plan(Job *job, size_t bytes) {
    job->plan = arena_allocate(job->arena, 1, bytes);
    return job->plan;
}

// A request too large to count saturates, so that allocating the scratch fails.
size_t job_reserve(Job *job, int64_t count, int64_t size) {
    const size_t limit = SIZE_MAX / 2;
    size_t offset = job->scratch_bytes;
    if ((uint64_t)count >= (limit - offset) / (uint64_t)size) {
        job->scratch_bytes = limit;
    } else {
        size_t end = offset + (size_t)round_up(count * size, MEMORY_ALIGNMENT);
        job->scratch_bytes = end < limit ? end : limit;
    }
    return offset;
}

int64_t *job_list_rows(Job *job, int64_t count, int64_t stride) {
    int64_t *rows = ARENA_NEW(job->arena, int64_t, count);
    for (int64_t row = 0; rows && row < count; row++) {
        rows[row] = row * stride;
    }
    return rows;
}

bool job_compile(Job *job, FusedExpression *fused) {
    if (!fused_compile(fused, job->arena)) {
        return false;
    }
    fused->slots = job_reserve(job, fused->slot_count, (int64_t)fused->slot_bytes);
    job->work += (double)fused->cost * (double)shape_count(&fused->expression->domain);
    return true;
}

bool job_compile_over(Job *job, FusedExpression *fused, const AxisList *rows,
                      const AxisList *columns) {
    return fused_arrange(fused, job->arena, rows, columns) && job_compile(job, fused);
}

bool job_compile_image(Job *job) {
    AxisList rows = axis_all_but(job->kernel->epilogue.domain.rank, 1);
    AxisList columns = axis_range(1, 2);
    if (!job_compile_over(job, &job->epilogue, &rows, &columns)) {
        return false;
    }
    fused_match_chain(&job->epilogue);
    return true;
}

void *input_start(const Job *job, const Worker *worker, int input) {
    const Operand *operand = &job->kernel->inputs[input];
    return element_at(worker->buffers[operand->buffer], operand->view.offset,
                      type_bits(operand->type) / 8);
}

Plane view_region(const Job *job, Worker *worker, const Region *region, Plane room) {
    Plane x = fused_find(&job->prologue, worker, region);
    if (x.data) {
        return x;
    }
    fused_run(&job->prologue, worker, region, room);
    return room;
}

Elements operand_matrix(const Worker *worker, const Operand *operand, int64_t offset) {
    const int64_t *strides = operand->view.strides + operand->view.shape.rank - 2;
    return (Elements){operand->type, worker->buffers[operand->buffer],
                      operand->view.offset + offset, strides[0], strides[1]};
}
