// Stages the part of an image that a box of window positions reads.
#include "providers/cpu/kernels/patch.h"

// Merges neighbouring axes into the last, where the window is one pixel along them and they are
// contiguous in memory.
static void merge_sweeps(Patch *patch) {
    Sweep *last = &patch->sweeps[SWEEPS - 1];
    for (int at = SWEEPS - 1; at >= 0; at--) {
        Sweep *sweep = &patch->sweeps[at];
        if (!sweep_is_pointwise(sweep)) {
            return;
        }
        if (sweep == last || sweep->input == 1) {
            continue;
        }
        if (sweep->input_stride != last->input * last->input_stride || last->input == 1) {
            return;
        }
        last->positions = last->input *= sweep->input;
        sweep->positions = sweep->input = 1;
    }
}

static void number_taps(Patch *patch) {
    int64_t taps = 1;
    for (int at = SWEEPS - 1; at >= 0 && taps <= MASKED_TAPS; at--) {
        patch->sweeps[at].tap_step = taps;
        taps *= patch->sweeps[at].size;
    }
    for (int at = 0; at < SWEEPS && taps <= MASKED_TAPS; at++) {
        Sweep *sweep = &patch->sweeps[at];
        for (int64_t tap = 0; tap < taps; tap += sweep->tap_step * sweep->size) {
            sweep->first_taps |= UINT64_MAX >> (MASKED_TAPS - sweep->tap_step) << tap;
        }
    }
}

void patch_init(Patch *patch, const Kernel *kernel) {
    const Window *window = &kernel->attributes.window;
    const View *x = &kernel->inputs[0].view;
    for (int at = 0; at < SWEEPS; at++) {
        Sweep *sweep = &patch->sweeps[at];
        *sweep = (Sweep){.input = 1, .positions = 1, .size = 1, .stride = 1, .dilation = 1};
        int spatial = at - (SWEEPS - window->rank);
        if (spatial >= 0) {
            sweep->size = window->size[spatial];
            sweep->stride = window->stride[spatial];
            sweep->dilation = window->dilation[spatial];
            sweep->pad = window->pad[spatial];
        }
        if (spatial >= 0 || at == 0) {
            int axis = at == 0 ? 0 : spatial + 2;
            sweep->input = x->shape.dims[axis];
            sweep->input_stride = x->strides[axis];
            sweep->positions = kernel->epilogue.domain.dims[axis];
        }
    }
    merge_sweeps(patch);
    number_taps(patch);
    bool takes_maximum = kernel->primitive == PRIM_POOL && window->reduction == REDUCE_MAX;
    patch->padding = number_from_scalar(type_class(kernel->type),
                                        takes_maximum ? type_lowest(kernel->type) : (Scalar){0});
}

static int64_t sweep_reach(const Sweep *sweep) {
    return (sweep->box - 1) * sweep->stride + (sweep->size - 1) * sweep->dilation + 1;
}

void sweep_set_box(Sweep *sweep, int64_t box) {
    sweep->box = box;
    sweep->is_spread = sweep_reach(sweep) > box * sweep->size;
    sweep->pixels = sweep->is_spread ? box * sweep->size : sweep_reach(sweep);
}

int64_t patch_pixels(const Patch *patch) {
    int64_t pixels = 1;
    for (int at = 0; at < SWEEPS; at++) {
        int64_t along = patch->sweeps[at].pixels;
        pixels = along > MAX_ELEMENTS / pixels ? MAX_ELEMENTS : pixels * along;
    }
    return pixels;
}

static uint64_t taps_inside(const Sweep *sweep, int64_t position) {
    int64_t first = sweep_origin(sweep, position);
    uint64_t inside = UINT64_MAX;
    if (first >= 0 && first + (sweep->size - 1) * sweep->dilation < sweep->input) {
        return inside;
    }
    for (int64_t tap = 0; tap < sweep->size; tap++) {
        int64_t at = first + tap * sweep->dilation;
        inside &=
            at >= 0 && at < sweep->input ? inside : ~(sweep->first_taps << tap * sweep->tap_step);
    }
    return inside;
}

// Each axis, from the last, repeats the list so far for each of its positions.
void patch_list_insides(const Patch *patch, const int64_t *corner, int64_t count,
                        uint64_t *insides) {
    int64_t done = 1;
    insides[0] = UINT64_MAX;
    for (int at = SWEEPS - 1; at >= 0; at--) {
        const Sweep *sweep = &patch->sweeps[at];
        int64_t length = min_i64(sweep->box, count / done);
        for (int64_t position = length - 1; position >= 0; position--) {
            uint64_t inside = taps_inside(sweep, corner[at] + position);
            for (int64_t i = 0; i < done; i++) {
                insides[position * done + i] = insides[i] & inside;
            }
        }
        done *= length;
    }
}

// The input coordinate of one of the patch's pixels.
static int64_t source_of(const Sweep *sweep, int64_t corner, int64_t pixel) {
    if (sweep->is_spread) {
        return sweep_origin(sweep, corner + pixel % sweep->box) +
               pixel / sweep->box * sweep->dilation;
    }
    return sweep_origin(sweep, corner) + pixel;
}

typedef struct Staging {
    const Isa *isa;
    const Patch *patch;
    const int64_t *corner;
    Elements x; // its columns are channels
    int64_t channels;
    int64_t size;
    char *next; // pixel
} Staging;

static Plane take_pixels(Staging *staging, int64_t count) {
    Plane out = dense_plane(staging->next, staging->patch->pitch);
    staging->next += count * staging->patch->pitch * staging->size;
    return out;
}

static void stage_padding(Staging *staging, int64_t count) {
    if (count > 0) {
        plane_move(staging->isa, staging->size, take_pixels(staging, count),
                   uniform_plane(&staging->patch->padding), (Extent){count, staging->patch->pitch});
    }
}

static void stage_line(Staging *staging, int64_t offset) {
    const Sweep *sweep = &staging->patch->sweeps[SWEEPS - 1];
    int64_t run = sweep->is_spread ? sweep->box : sweep->pixels;
    int64_t step = sweep->is_spread ? sweep->stride : 1;
    for (int64_t pixel = 0; pixel < sweep->pixels; pixel += run) {
        int64_t first = source_of(sweep, staging->corner[SWEEPS - 1], pixel);
        int64_t from = min_i64(ceil_div(max_i64(-first, 0), step), run);
        int64_t to = min_i64(ceil_div(max_i64(sweep->input - first, 0), step), run);
        stage_padding(staging, from);
        if (to > from) {
            Elements x = staging->x;
            x.offset += offset + (first + from * step) * sweep->input_stride;
            x.row_stride = to - from > 1 ? step * sweep->input_stride : 0;
            plane_load(staging->isa, take_pixels(staging, to - from), &x,
                       (Extent){to - from, staging->channels});
        }
        stage_padding(staging, run - to);
    }
}

static void stage_axis(Staging *staging, int axis, int64_t offset) {
    const Sweep *sweeps = staging->patch->sweeps;
    if (axis == SWEEPS - 1) {
        stage_line(staging, offset);
        return;
    }
    int64_t inner_pixels = 1;
    for (int inner = axis + 1; inner < SWEEPS; inner++) {
        inner_pixels *= sweeps[inner].pixels;
    }
    for (int64_t pixel = 0; pixel < sweeps[axis].pixels; pixel++) {
        int64_t source = source_of(&sweeps[axis], staging->corner[axis], pixel);
        if (source >= 0 && source < sweeps[axis].input) {
            stage_axis(staging, axis + 1, offset + source * sweeps[axis].input_stride);
        } else {
            stage_padding(staging, inner_pixels);
        }
    }
}

void patch_stage(const Job *job, const Worker *worker, const Patch *patch, const int64_t *corner,
                 int64_t channel, int64_t channels, void *out) {
    const Operand *x = &job->kernel->inputs[0];
    int64_t channel_stride = x->view.strides[1];
    Staging staging = {.isa = job->isa,
                       .patch = patch,
                       .corner = corner,
                       .x = {x->type, worker->buffers[x->buffer],
                             x->view.offset + channel * channel_stride, 0, channel_stride},
                       .channels = channels,
                       .size = class_size(type_class(x->type)),
                       .next = out};
    stage_axis(&staging, 0, 0);
}
