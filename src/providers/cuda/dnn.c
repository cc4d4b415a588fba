// Convolutions through cuDNN's graph API.
#include "providers/cuda/library.h"

enum {
    CUDNN_BACKEND_POINTWISE_DESCRIPTOR = 0,
    CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR = 1,
    CUDNN_BACKEND_ENGINE_DESCRIPTOR = 2,
    CUDNN_BACKEND_ENGINECFG_DESCRIPTOR = 3,
    CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR = 4,
    CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR = 5,
    CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR = 10,
    CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR = 13,
    CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR = 15,
    CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR = 16,
    CUDNN_BACKEND_TENSOR_DESCRIPTOR = 17,
    CUDNN_TYPE_HANDLE = 0,
    CUDNN_TYPE_DATA_TYPE = 1,
    CUDNN_TYPE_BOOLEAN = 2,
    CUDNN_TYPE_INT64 = 3,
    CUDNN_TYPE_FLOAT = 4,
    CUDNN_TYPE_VOID_PTR = 6,
    CUDNN_TYPE_CONVOLUTION_MODE = 7,
    CUDNN_TYPE_HEUR_MODE = 8,
    CUDNN_TYPE_NUMERICAL_NOTE = 11,
    CUDNN_TYPE_POINTWISE_MODE = 14,
    CUDNN_TYPE_BACKEND_DESCRIPTOR = 15,
    CUDNN_TYPE_BEHAVIOR_NOTE = 19,
    CUDNN_ATTR_POINTWISE_MODE = 0,
    CUDNN_ATTR_POINTWISE_MATH_PREC = 1,
    CUDNN_ATTR_CONVOLUTION_COMP_TYPE = 100,
    CUDNN_ATTR_CONVOLUTION_CONV_MODE = 101,
    CUDNN_ATTR_CONVOLUTION_DILATIONS = 102,
    CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES = 103,
    CUDNN_ATTR_CONVOLUTION_POST_PADDINGS = 104,
    CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS = 105,
    CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS = 106,
    CUDNN_ATTR_ENGINEHEUR_MODE = 200,
    CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH = 201,
    CUDNN_ATTR_ENGINEHEUR_RESULTS = 202,
    CUDNN_ATTR_ENGINECFG_ENGINE = 300,
    CUDNN_ATTR_EXECUTION_PLAN_HANDLE = 400,
    CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG = 401,
    CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE = 402,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA = 700,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA = 701,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC = 702,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W = 703,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X = 704,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y = 705,
    CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR = 750,
    CUDNN_ATTR_OPERATION_POINTWISE_XDESC = 751,
    CUDNN_ATTR_OPERATION_POINTWISE_BDESC = 752,
    CUDNN_ATTR_OPERATION_POINTWISE_YDESC = 753,
    CUDNN_ATTR_OPERATIONGRAPH_HANDLE = 800,
    CUDNN_ATTR_OPERATIONGRAPH_OPS = 801,
    CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT = 900,
    CUDNN_ATTR_TENSOR_DATA_TYPE = 901,
    CUDNN_ATTR_TENSOR_DIMENSIONS = 902,
    CUDNN_ATTR_TENSOR_STRIDES = 903,
    CUDNN_ATTR_TENSOR_UNIQUE_ID = 906,
    CUDNN_ATTR_TENSOR_IS_VIRTUAL = 907,
    CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS = 1000,
    CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS = 1001,
    CUDNN_ATTR_VARIANT_PACK_WORKSPACE = 1003,
    CUDNN_ATTR_ENGINE_NUMERICAL_NOTE = 1303,
    CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE = 1305,
    CUDNN_DATA_FLOAT = 0,
    CUDNN_DATA_HALF = 2,
    CUDNN_DATA_BFLOAT16 = 9,
    CUDNN_CROSS_CORRELATION = 1,
    CUDNN_POINTWISE_ADD = 0,
    CUDNN_POINTWISE_RELU_FWD = 100,
    CUDNN_HEUR_MODE_A = 3,
    CUDNN_NUMERICAL_NOTE_TENSOR_CORE = 0,
    CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS = 1,
    CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION = 2,
    CUDNN_NUMERICAL_NOTE_FFT = 3,
    CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC = 4,
    CUDNN_NUMERICAL_NOTE_WINOGRAD = 5,
    CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION = 0
};

enum { MOST_OPERATIONS = 4, MOST_SUGGESTIONS = 64, MOST_NOTES = 32, MOST_AXES = 2 + MAX_SPATIAL };

// Its descriptors all live as long as it does. After the first failure, the calls on it do nothing.
typedef struct Plan {
    const Dnn *dnn;
    Problem problem;
    Arena arena;
    LIST(void *) descriptors;
    int failure;
    void *operations[MOST_OPERATIONS];
    int operation_count;
    void *configurations[MOST_ALGORITHMS];
    void *executions[MOST_ALGORITHMS]; // made when first chosen
    int chosen;
} Plan;

static void *create(Plan *plan, int kind) {
    void *descriptor = NULL;
    plan->failure = plan->failure ? plan->failure : plan->dnn->descriptor_create(kind, &descriptor);
    if (!plan->failure && !LIST_PUSH(&plan->arena, &plan->descriptors, descriptor)) {
        plan->dnn->descriptor_destroy(descriptor);
        plan->failure = -1;
    }
    return descriptor;
}

static void set(Plan *plan, void *descriptor, int attribute, int type, int64_t count,
                const void *values) {
    plan->failure =
        plan->failure ? plan->failure : plan->dnn->set(descriptor, attribute, type, count, values);
}

static void set_enum(Plan *plan, void *descriptor, int attribute, int type, int value) {
    set(plan, descriptor, attribute, type, 1, &value);
}

static void set_link(Plan *plan, void *descriptor, int attribute, void *other) {
    set(plan, descriptor, attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, (const void *)&other);
}

static int64_t get(Plan *plan, void *descriptor, int attribute, int type, int64_t most,
                   void *values) {
    int64_t count = 0;
    plan->failure = plan->failure
                        ? plan->failure
                        : plan->dnn->get(descriptor, attribute, type, most, &count, values);
    return plan->failure ? 0 : min_i64(count, most);
}

static void *finalised(Plan *plan, void *descriptor) {
    plan->failure = plan->failure ? plan->failure : plan->dnn->finalise(descriptor);
    return descriptor;
}

// ---- The graph

// A tensor's id is its tensor. Those from CALL_TENSORS on lie between two operations.
static void *add_tensor(Plan *plan, int64_t id) {
    const Convolution *how = &plan->problem.convolution;
    const int64_t alignment = CUDA_ALIGNMENT;
    int64_t rank = how->rank + 2;
    int64_t dims[MOST_AXES] = {0};
    int64_t strides[MOST_AXES] = {0, 1};
    for (int axis = 0; axis < rank; axis++) {
        dims[axis] = id == BIAS && axis != 1 ? 1 : how->dims[id < RESULT ? id : RESULT][axis];
    }
    int64_t stride = dims[1];
    for (int64_t axis = rank - 1; axis > 1; stride *= dims[axis--]) {
        strides[axis] = stride;
    }
    strides[0] = stride;
    bool is_virtual = id >= CALL_TENSORS;
    Type type = is_virtual ? TENON_FLOAT32 : (Type)plan->problem.type;
    void *tensor = create(plan, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    set_enum(plan, tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             type == TENON_FLOAT32   ? CUDNN_DATA_FLOAT
             : type == TENON_FLOAT16 ? CUDNN_DATA_HALF
                                     : CUDNN_DATA_BFLOAT16);
    set(plan, tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, rank, dims);
    set(plan, tensor, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, rank, strides);
    set(plan, tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id);
    set(plan, tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment);
    set(plan, tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &is_virtual);
    return finalised(plan, tensor);
}

// Gives the operation its result, which is the problem's if no other follows.
static void *add_operation(Plan *plan, void *operation, int attribute) {
    const Problem *problem = &plan->problem;
    int64_t followers =
        (problem->bytes[RESIDUAL] > 0) + (problem->bytes[BIAS] > 0) + problem->has_relu;
    void *result = add_tensor(
        plan, plan->operation_count < followers ? CALL_TENSORS + plan->operation_count : RESULT);
    set_link(plan, operation, attribute, result);
    plan->operations[plan->operation_count++] = finalised(plan, operation);
    return result;
}

static void *add_convolution(Plan *plan) {
    const Convolution *how = &plan->problem.convolution;
    const float alpha = 1;
    const float beta = 0;
    void *window = create(plan, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    set_enum(plan, window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
             CUDNN_DATA_FLOAT);
    set_enum(plan, window, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
             CUDNN_CROSS_CORRELATION);
    set(plan, window, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &how->rank);
    set(plan, window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, how->rank,
        how->before);
    set(plan, window, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, how->rank,
        how->after);
    set(plan, window, CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, how->rank, how->dilation);
    set(plan, window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, how->rank,
        how->stride);
    void *operation = create(plan, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
    set_link(plan, operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
             finalised(plan, window));
    set_link(plan, operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, add_tensor(plan, LEFT));
    set_link(plan, operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, add_tensor(plan, RIGHT));
    set(plan, operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1,
        &alpha);
    set(plan, operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 1, &beta);
    return add_operation(plan, operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
}

static void *add_pointwise(Plan *plan, int mode, void *value, void *addend) {
    void *function = create(plan, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    set_enum(plan, function, CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode);
    set_enum(plan, function, CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE,
             CUDNN_DATA_FLOAT);
    void *operation = create(plan, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    set_link(plan, operation, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
             finalised(plan, function));
    set_link(plan, operation, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, value);
    if (mode == CUDNN_POINTWISE_ADD) {
        set_link(plan, operation, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, addend);
    }
    return add_operation(plan, operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
}

// The order is the one for which cuDNN has kernels ready.
static void *make_graph(Plan *plan, void *handle) {
    const Problem *problem = &plan->problem;
    void *value = add_convolution(plan);
    for (int tensor = RESIDUAL; tensor >= BIAS; tensor--) {
        if (problem->bytes[tensor]) {
            value = add_pointwise(plan, CUDNN_POINTWISE_ADD, value, add_tensor(plan, tensor));
        }
    }
    if (problem->has_relu) {
        add_pointwise(plan, CUDNN_POINTWISE_RELU_FWD, value, NULL);
    }
    void *graph = create(plan, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    set(plan, graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
        plan->operation_count, (const void *)plan->operations);
    set(plan, graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, (const void *)&handle);
    return finalised(plan, graph);
}

// ---- Engines

static uint32_t notes_of(Plan *plan, void *engine, int attribute, int type) {
    int notes[MOST_NOTES];
    uint32_t mask = 0;
    for (int64_t at = get(plan, engine, attribute, type, MOST_NOTES, notes); at-- > 0;) {
        mask |= notes[at] < MOST_NOTES ? 1U << (unsigned)notes[at] : 0;
    }
    return mask;
}

// It leaves out those that lose precision, that differ from run to run, or that compile at each
// start. FFT and Winograd engines let an element reach results that do not depend on it.
static bool is_acceptable(Plan *plan, void *configuration) {
    bool is_exact = plan->problem.type == TENON_FLOAT32 && !plan->problem.allows_tf32;
    uint32_t unwanted =
        1U << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS |
        1U << CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION | 1U << CUDNN_NUMERICAL_NOTE_FFT |
        1U << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC | 1U << CUDNN_NUMERICAL_NOTE_WINOGRAD |
        (uint32_t)is_exact << CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    void *engine = create(plan, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    get(plan, configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
        (void *)&engine);
    return !(notes_of(plan, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE) &
             unwanted) &&
           !(notes_of(plan, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE) &
             1U << CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) &&
           !plan->failure;
}

static Status list(CudaDevice *device, const Problem *problem, void **made, int *count) {
    Plan *plan = *made = memory_zeroed(1, sizeof *plan);
    if (!plan) {
        return fail_memory();
    }
    plan->dnn = &device->dnn;
    plan->problem = *problem;
    int result = device->dnn_handle ? 0 : device->dnn.create(&device->dnn_handle);
    if (result != 0) {
        return fail(TENON_ERROR_DEVICE, "cuDNN failed to start (status %d)", result);
    }
    void *advice = create(plan, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    set_link(plan, advice, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH,
             make_graph(plan, device->dnn_handle));
    set_enum(plan, advice, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A);
    void *suggestions[MOST_SUGGESTIONS];
    for (int at = 0; at < MOST_SUGGESTIONS; at++) {
        suggestions[at] = create(plan, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    }
    int64_t suggested = get(plan, finalised(plan, advice), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                            CUDNN_TYPE_BACKEND_DESCRIPTOR, MOST_SUGGESTIONS, (void *)suggestions);
    for (int at = 0; at < suggested && *count < MOST_ALGORITHMS; at++) {
        if (is_acceptable(plan, suggestions[at])) {
            plan->configurations[(*count)++] = suggestions[at];
        }
    }
    log_message(TENON_LOG_DEBUG, "cuDNN suggests %d engines, of which %d will do (status %d)",
                (int)suggested, *count, plan->failure);
    return TENON_OK;
}

static bool choose(CudaDevice *device, void *made, int algorithm) {
    Plan *plan = made;
    plan->chosen = algorithm;
    if (!plan->executions[algorithm]) {
        int64_t workspace = INT64_MAX;
        plan->failure = 0;
        void *execution = create(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        set(plan, execution, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1,
            (const void *)&device->dnn_handle);
        set_link(plan, execution, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                 plan->configurations[algorithm]);
        get(plan, finalised(plan, execution), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
            CUDNN_TYPE_INT64, 1, &workspace);
        plan->executions[algorithm] =
            !plan->failure && workspace <= LIBRARY_WORKSPACE_BYTES ? execution : NULL;
    }
    return plan->executions[algorithm] != NULL;
}

static Status launch(CudaDevice *device, void *made, const Address *tensors, Address workspace,
                     void *stream) {
    Plan *plan = made;
    int64_t ids[CALL_TENSORS];
    Address pointers[CALL_TENSORS];
    int count = 0;
    for (int tensor = 0; tensor < CALL_TENSORS; tensor++) {
        ids[count] = tensor;
        pointers[count] = tensors[tensor];
        count += plan->problem.bytes[tensor] > 0;
    }
    void *pack = NULL;
    plan->failure = device->dnn.descriptor_create(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack);
    set(plan, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, pointers);
    set(plan, pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids);
    set(plan, pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace);
    finalised(plan, pack);
    int result = plan->failure ? plan->failure : device->dnn.set_stream(device->dnn_handle, stream);
    result = result ? result
                    : device->dnn.execute(device->dnn_handle, plan->executions[plan->chosen], pack);
    device->dnn.set_stream(device->dnn_handle, device->queue); // the other one may soon be gone
    if (pack) {
        device->dnn.descriptor_destroy(pack);
    }
    return result == 0 ? TENON_OK
                       : fail(TENON_ERROR_DEVICE, "cuDNN failed to convolve (status %d)", result);
}

static void free_plan(CudaDevice *device, void *made) {
    Plan *plan = made;
    if (plan) {
        while (plan->descriptors.count > 0) {
            device->dnn.descriptor_destroy(plan->descriptors.items[--plan->descriptors.count]);
        }
        arena_free(&plan->arena);
    }
    memory_free(plan);
}

const Library dnn_library = {"cudnn", list, choose, launch, free_plan};
