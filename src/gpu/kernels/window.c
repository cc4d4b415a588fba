// Pooling and depthwise convolution, and the window's geometry for the dense convolution too.
#include "gpu/kernels/kernels.h"

extern const char window_wgsl[];

enum { FIRST_SPATIAL = 2, WINDOW_THREADS = 128, MOST_UNROLLED_TAPS = 49 };

void shader_window(Shader *shader, const Kernel *kernel) {
    static const char *const names[MAX_SPATIAL][6] = {
        {"positions0", "extent0", "step0", "stride0", "dilation0", "pad0"},
        {"positions1", "extent1", "step1", "stride1", "dilation1", "pad1"},
        {"positions2", "extent2", "step2", "stride2", "dilation2", "pad2"}};
    const Window *window = &kernel->attributes.window;
    const View *image = &kernel->inputs[0].view;
    shader_constant(shader, "RANK", window->rank);
    shader_constant(shader, "IS_PADDED", window_is_padded(kernel));
    for (int axis = 0; axis < window->rank; axis++) {
        const int64_t values[] = {kernel->epilogue.domain.dims[FIRST_SPATIAL + axis],
                                  image->shape.dims[FIRST_SPATIAL + axis],
                                  image->strides[FIRST_SPATIAL + axis],
                                  window->stride[axis],
                                  window->dilation[axis],
                                  window->pad[axis]};
        for (int at = 0; at < COUNT_OF(values); at++) {
            shader_uniform(shader, names[axis][at], values[at]);
        }
    }
}

bool window_is_padded(const Kernel *kernel) {
    const Window *window = &kernel->attributes.window;
    bool is_padded = false;
    for (int axis = 0; axis < window->rank; axis++) {
        int64_t last =
            (kernel->epilogue.domain.dims[FIRST_SPATIAL + axis] - 1) * window->stride[axis] +
            (int64_t)(window->size[axis] - 1) * window->dilation[axis] - window->pad[axis];
        is_padded = is_padded || window->pad[axis] > 0 ||
                    last >= kernel->inputs[0].view.shape.dims[FIRST_SPATIAL + axis];
    }
    return is_padded;
}

void translate_window(Job *job) {
    static const char *const sizes[MAX_SPATIAL] = {"size0", "size1", "size2"};
    const Kernel *kernel = job->kernel;
    const Window *window = &kernel->attributes.window;
    const Shape *domain = &kernel->epilogue.domain;
    bool has_weights = kernel->primitive == PRIM_CONV;
    int64_t multiplier = domain->dims[1] / kernel->inputs[0].view.shape.dims[1];
    int lanes = multiplier == 1 && type_bits(kernel->type) <= 32 ? lanes_for(domain->dims[1]) : 1;
    int64_t count = shape_count(domain) / lanes;
    int64_t taps = 1;
    Walk results = {.lanes = lanes};
    walk_add(&results, Y, 0);
    walk_add(&results, Z, 1);
    Walk planes = results; // (image, channel) of the input, and (tap, channel) of the weights
    for (int axis = 0; axis < window->rank; axis++) {
        walk_add(&results, Y, FIRST_SPATIAL + axis);
        taps *= window->size[axis];
    }

    Shader *shader = job_launch(job, has_weights ? "depthwise" : "pool", window_wgsl);
    shader_grid(shader, ceil_div(count, WINDOW_THREADS), WINDOW_THREADS);
    shader_constant(shader, "LANES", lanes);
    shader_constant(shader, "MULTIPLIER", multiplier);
    shader_constant(shader, "HAS_WEIGHTS", has_weights);
    shader_constant(shader, "UNROLLED", taps <= MOST_UNROLLED_TAPS ? taps : 0);
    shader_reduction(job, shader, kernel->type, window->reduction);
    shader_window(shader, kernel);
    for (int axis = 0; axis < window->rank; axis++) {
        (taps <= MOST_UNROLLED_TAPS ? shader_constant : shader_uniform)(shader, sizes[axis],
                                                                        window->size[axis]);
    }
    shader_uniform(shader, "count", count);
    shader_uniform(shader, "channels", domain->dims[1] / lanes);
    shader_uniform(shader, "taps", taps);
    shader_input(shader, "image", &kernel->inputs[0], &planes);
    if (has_weights) {
        shader_input(shader, "weights", &kernel->inputs[1], &planes);
    }
    shader_finish(shader, kernel, &results);
}
