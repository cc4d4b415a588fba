// Finds out whether a GEMM suits a library, and what of its epilogue the library can apply.
#include <string.h>

#include "providers/cuda/library.h"

// Below this many multiplications, starting a library costs more than it could save.
enum { LEAST_LARGE = 1 << 20 };

// From here on, cuBLASLt's float32 is about as fast as our three products in TF32.
enum { LEAST_FAST_FLOAT32 = 1 << 30 };

// With fewer, as in a picture, cuDNN cannot move whole vectors.
enum { LEAST_CHANNELS = 8 };

enum { FIRST_SPATIAL = 2, LEAST_CONVOLUTION_RANK = 2 };

// ---- Matrices

// False unless each coordinate's axes run as one.
static bool find_strides(const View *view, const Walk *walk, Strides *strides) {
    int64_t found[COORDINATES] = {0};
    for (int coordinate = 0; coordinate < COORDINATES; coordinate++) {
        Loops loops;
        loops_make(&loops, &view->shape, walk->axes[coordinate], walk->counts[coordinate], &view,
                   1);
        found[coordinate] = loops.strides[0][0];
        if (loops.count > 1 || found[coordinate] < 0) {
            return false;
        }
    }
    *strides = (Strides){found[X], found[Y], found[Z]};
    return true;
}

// Whether rows or columns lie dense and apart. An axis of size 1 gets the stride that makes it so.
static bool is_matrix(Strides *strides, int64_t rows, int64_t columns) {
    if ((columns == 1 || strides->column == 1) && (rows == 1 || strides->row >= columns)) {
        *strides = (Strides){strides->batch, rows == 1 ? columns : strides->row, 1};
        return true;
    }
    strides->row = rows == 1 ? 1 : strides->row;
    return strides->row == 1 && strides->column >= rows;
}

static bool describe_matrices(const Gemm *gemm, Problem *problem) {
    Strides *strides = problem->strides;
    return !gemm->is_windowed && (gemm->batch_step == 0 || problem->batches == 1) &&
           find_strides(&gemm->left.view, &gemm->left_walk, &strides[LEFT]) &&
           find_strides(&gemm->right.view, &gemm->right_walk, &strides[RIGHT]) &&
           is_matrix(&strides[LEFT], problem->rows, problem->k) &&
           is_matrix(&strides[RIGHT], problem->k, problem->columns);
}

// ---- Convolutions

// Dense, in the order of the walk.
static View walked_densely(const Shape *shape, const Walk *walk) {
    int order[MAX_RANK] = {0};
    int count = 0;
    for (int coordinate = 0; coordinate < COORDINATES; coordinate++) {
        for (int at = 0; at < walk->counts[coordinate]; at++) {
            order[count++] = walk->axes[coordinate][at];
        }
    }
    return view_ordered(shape, order);
}

static bool has_strides_of(const View *view, const View *other) {
    View moved = *view;
    moved.offset = other->offset;
    return view_equal(&moved, other);
}

// A window that stops short of the image's end needs no padding there, and may be given the same as
// at the start, which more algorithms accept.
static bool describe_axis(const Kernel *kernel, int axis, int place, Convolution *how) {
    const Window *window = &kernel->attributes.window;
    int64_t extent = kernel->inputs[0].view.shape.dims[FIRST_SPATIAL + axis];
    int64_t positions = kernel->epilogue.domain.dims[FIRST_SPATIAL + axis];
    int64_t reach = (positions - 1) * window->stride[axis] +
                    (int64_t)(window->size[axis] - 1) * window->dilation[axis] + 1;
    int64_t before = window->pad[axis];
    int64_t least = reach - extent - before;
    how->dims[LEFT][FIRST_SPATIAL + place] = extent;
    how->dims[RIGHT][FIRST_SPATIAL + place] = window->size[axis];
    how->dims[RESULT][FIRST_SPATIAL + place] = positions;
    how->before[place] = before;
    how->after[place] =
        least <= before && before < least + window->stride[axis] ? before : max_i64(least, 0);
    how->stride[place] = window->stride[axis];
    how->dilation[place] = window->dilation[axis];
    return before >= 0 && how->after[place] < least + window->stride[axis];
}

static bool describe_convolution(const Kernel *kernel, const Gemm *gemm, Convolution *how) {
    const Window *window = &kernel->attributes.window;
    const View *image = &kernel->inputs[0].view;
    const int64_t *results = kernel->epilogue.domain.dims;
    View channels_last = walked_densely(&image->shape, &gemm->result_walk);
    *how = (Convolution){.rank = max_i64(window->rank, LEAST_CONVOLUTION_RANK),
                         .dims = {[LEFT] = {results[0], image->shape.dims[1], 1},
                                  [RIGHT] = {results[1], gemm->channels, 1},
                                  [RESULT] = {results[0], results[1], 1}},
                         .stride = {1},
                         .dilation = {1}};
    bool suits = window->rank > 0 && has_strides_of(image, &channels_last);
    for (int axis = 0; axis < window->rank && suits; axis++) {
        suits = describe_axis(kernel, axis, axis + (int)how->rank - window->rank, how);
    }
    return suits;
}

// ---- Tensors

static bool is_aligned(const Operand *operand) {
    return type_bytes(operand->type, operand->view.offset) % CUDA_ALIGNMENT == 0;
}

static void place(const Schedule *schedule, const Kernel *kernel, CallTensor tensor,
                  const Operand *operand, Call *call) {
    const View *view = &operand->view;
    int64_t span = 1;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        span += (view->shape.dims[axis] - 1) * view->strides[axis];
    }
    size_t start = schedule ? schedule_buffer(schedule, kernel, operand->buffer)->offset : 0;
    call->problem.bytes[tensor] = (int64_t)type_bytes(operand->type, span);
    call->places[tensor] =
        (TensorPlace){operand->buffer, start + type_bytes(operand->type, view->offset)};
}

static bool suits_as_result(const Operand *operand, const Gemm *gemm, Call *call) {
    Problem *problem = &call->problem;
    Strides *strides = &problem->strides[RESULT];
    Type type = problem->has_wide_result ? TENON_FLOAT32 : (Type)problem->type;
    if (operand->type != type || !is_aligned(operand)) {
        return false;
    }
    if (call->library == &dnn_library) {
        View dense = walked_densely(&operand->view.shape, &gemm->result_walk);
        return has_strides_of(&operand->view, &dense);
    }
    return find_strides(&operand->view, &gemm->result_walk, strides) &&
           is_matrix(strides, problem->rows, problem->columns) && strides->column == 1 &&
           (problem->batches == 1 || strides->batch >= problem->rows * strides->row);
}

// ---- The epilogue, read from its end back to the GEMM

static bool is_bias(const View *view, const Gemm *gemm) {
    int columns = gemm->result_walk.axes[Z][0];
    bool is_one = true;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        is_one = is_one && view->strides[axis] == (axis == columns);
    }
    return is_one;
}

// `addends` are by tensor.
static bool take_addend(const Kernel *kernel, const Gemm *gemm, const Step *load,
                        const Operand **addends) {
    const Operand *operand = &kernel->epilogue.operands[load->operand];
    if (operand->type != kernel->type || !is_aligned(operand)) {
        return false;
    }
    CallTensor tensor = is_bias(&operand->view, gemm) && !addends[BIAS] ? BIAS : RESIDUAL;
    bool fits = tensor == BIAS ||
                (!addends[RESIDUAL] && has_strides_of(&operand->view, &kernel->output.view));
    addends[tensor] = operand;
    return fits;
}

static bool match_epilogue(const Kernel *kernel, const Gemm *gemm, const Operand **addends,
                           bool *has_relu) {
    const Step *steps = kernel->epilogue.steps;
    const Step *step = &steps[kernel->epilogue.step_count - 1];
    *has_relu = step_is_map(step, MAP_MAX) && steps[step->arguments[1]].kind == STEP_IMMEDIATE &&
                steps[step->arguments[1]].immediate.real == 0;
    step = *has_relu ? &steps[step->arguments[0]] : step;
    while (step_is_map(step, MAP_ADD)) {
        int side = steps[step->arguments[1]].kind == STEP_LOAD;
        const Step *load = &steps[step->arguments[side]];
        if (load->kind != STEP_LOAD || !take_addend(kernel, gemm, load, addends)) {
            return false;
        }
        step = &steps[step->arguments[!side]];
    }
    return step->kind == STEP_RESULT;
}

static void fuse_epilogue(const Schedule *schedule, const Kernel *kernel, const Gemm *gemm,
                          bool may_fuse, Call *call) {
    const Operand *addends[CALL_TENSORS] = {0};
    bool has_relu = false;
    call->is_complete = match_epilogue(kernel, gemm, addends, &has_relu) &&
                        (may_fuse || kernel->epilogue.step_count == 1);
    call->problem.has_relu = call->is_complete && has_relu;
    for (int tensor = BIAS; tensor < CALL_TENSORS && call->is_complete; tensor++) {
        if (addends[tensor]) {
            place(schedule, kernel, (CallTensor)tensor, addends[tensor], call);
        }
    }
}

static int result_step(const Expression *epilogue) {
    int at = 0;
    while (epilogue->steps[at].kind != STEP_RESULT) {
        at++;
    }
    return at;
}

// A library rounds its result to the GEMM's type. Where the ONNX operator goes on with the
// unrounded sum, the library must do the rest of that operator too. It can if the rest only adds a
// bias.
static bool fuse_rest_of_operator(const Schedule *schedule, const Kernel *kernel, const Gemm *gemm,
                                  bool may_fuse, Call *call) {
    const Expression *epilogue = &kernel->epilogue;
    int result = result_step(epilogue);
    call->last_step = result;
    if (!epilogue->steps[result].is_inner) {
        return true;
    }
    for (int at = result + 1; at < epilogue->step_count; at++) {
        const Step *step = &epilogue->steps[at];
        if (step->arguments[0] != result && step->arguments[1] != result &&
            step->arguments[2] != result) {
            continue;
        }
        const Operand *addends[CALL_TENSORS] = {0};
        if (!may_fuse || call->last_step != result || !step_is_map(step, MAP_ADD) ||
            step->is_inner) {
            return false;
        }
        const Step *load = &epilogue->steps[step->arguments[step->arguments[0] == result]];
        if (load->kind != STEP_LOAD || !take_addend(kernel, gemm, load, addends) ||
            !addends[BIAS]) {
            return false;
        }
        place(schedule, kernel, BIAS, addends[BIAS], call);
        call->last_step = at;
    }
    return call->last_step != result;
}

// ---- The whole

static bool is_for_a_library(const CudaDevice *device, const Kernel *kernel, const Gemm *gemm) {
    Type type = kernel->type;
    Sizes sizes = gemm->sizes;
    double work =
        (double)sizes.batches * (double)sizes.rows * (double)sizes.columns * (double)sizes.k;
    bool beats_library = is_direct_gemm(&device->shared.hardware, kernel, gemm) &&
                         (gemm->is_windowed || work < LEAST_FAST_FLOAT32);
    bool is_ours = work < LEAST_LARGE || gemm_is_thin(sizes) || beats_library ||
                   (gemm->is_windowed && gemm->channels < LEAST_CHANNELS);
    return (type == TENON_FLOAT32 || type == TENON_FLOAT16 || type == TENON_BFLOAT16) &&
           gemm->left.type == type && gemm->right.type == type &&
           device->settings.reliance >= (is_ours ? RELY_ALWAYS : RELY_FOR_LARGE) &&
           is_aligned(&gemm->left) && is_aligned(&gemm->right);
}

// False if the library cannot give a result that the rest of the epilogue may go on from.
static bool choose_result(const Schedule *schedule, const Kernel *kernel, const Gemm *gemm,
                          bool may_fuse, Call *call) {
    bool is_in_place = suits_as_result(&kernel->output, gemm, call);
    if (is_in_place) {
        fuse_epilogue(schedule, kernel, gemm, may_fuse, call);
    }
    Call biased = *call;
    if (call->is_complete || fuse_rest_of_operator(schedule, kernel, gemm, may_fuse, &biased)) {
        *call = biased;
    } else if (call->library == &blas_library) {
        call->problem.has_wide_result = true;
        call->last_step = result_step(&kernel->epilogue);
        is_in_place = suits_as_result(&kernel->output, gemm, call);
    } else {
        return false;
    }
    if (is_in_place) {
        return true;
    }
    Type type = call->problem.has_wide_result ? TENON_FLOAT32 : kernel->type;
    const Shape *shape = &kernel->epilogue.domain;
    call->result = (Operand){WORKSPACE, type, walked_densely(shape, &gemm->result_walk), false};
    suits_as_result(&call->result, gemm, call);
    return !schedule || type_bytes(type, shape_count(shape)) <= kernel->workspace.bytes;
}

bool call_describe(const CudaDevice *device, const Schedule *schedule, const Kernel *kernel,
                   bool may_fuse, Call *call) {
    if (!kernel_is_gemm(kernel) || kernel->kind == GEMM_DECODING || kernel->kind == GEMM_INT8 ||
        kernel->kind == GEMM_BLOCK_QUANTISED || kernel_is_gemv(kernel) ||
        kernel->inputs[1].type != kernel->inputs[0].type) {
        return false;
    }
    Gemm gemm = cuda_gemm_describe(&device->shared.hardware, kernel);
    Sizes sizes = gemm.sizes;
    *call = (Call){
        .library = &blas_library,
        .problem = {.type = kernel->type,
                    .allows_tf32 = may_use_tensor_cores(&device->shared.hardware, TENON_FLOAT32),
                    .batches = sizes.batches,
                    .rows = sizes.rows,
                    .columns = sizes.columns,
                    .k = sizes.k},
        .places = {[BIAS] = {NO_BUFFER, 0}, [RESIDUAL] = {NO_BUFFER, 0}},
        .result = kernel->output};
    if (!is_for_a_library(device, kernel, &gemm)) {
        return false;
    }
    if (!describe_matrices(&gemm, &call->problem)) {
        call->library = &dnn_library;
        gemm.left = kernel->inputs[0];
        memset(call->problem.strides, 0, sizeof call->problem.strides);
        if (kernel->primitive != PRIM_CONV || !view_is_dense(&kernel->inputs[1].view) ||
            !is_aligned(&gemm.left) ||
            !describe_convolution(kernel, &gemm, &call->problem.convolution)) {
            return false;
        }
    }
    if (!choose_result(schedule, kernel, &gemm, may_fuse, call)) {
        return false;
    }
    place(schedule, kernel, LEFT, &gemm.left, call);
    place(schedule, kernel, RIGHT, &gemm.right, call);
    place(schedule, kernel, RESULT, &call->result, call);
    return (size_t)call->problem.bytes[RESULT] <= device->base.limits.buffer_bytes;
}

size_t call_workspace(const CudaDevice *device, const Kernel *kernel) {
    Call call;
    bool needs_one =
        call_describe(device, NULL, kernel, true, &call) && call.result.buffer == WORKSPACE;
    return needs_one ? (size_t)call.problem.bytes[RESULT] : 0;
}

bool call_finisher(const Call *call, const Kernel *kernel, Arena *arena, Kernel *finisher) {
    const Expression *given = &kernel->epilogue;
    Expression *own = &finisher->epilogue;
    *finisher = *kernel;
    finisher->primitive = PRIM_MAP;
    own->operands = ARENA_NEW(arena, Operand, given->operand_count + 1);
    own->steps = arena_copy(arena, given->steps, (size_t)given->step_count * sizeof(Step));
    if (!own->operands || !own->steps) {
        return false;
    }
    memcpy(own->operands, given->operands, (size_t)given->operand_count * sizeof(Operand));
    own->operands[own->operand_count++] = call->result;
    for (Step *step = own->steps; step < own->steps + own->step_count; step++) {
        if (step->kind == STEP_RESULT || step == own->steps + call->last_step) {
            *step = (Step){.kind = STEP_LOAD,
                           .type = call->result.type,
                           .arguments = {NO_STEP, NO_STEP, NO_STEP},
                           .operand = given->operand_count};
        }
    }
    return true;
}
