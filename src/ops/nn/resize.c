// Resize and Upsample. Each axis gets tables of source positions and weights, made on the host.
#include <math.h>

#include "ops/idioms.h"
#include "ops/table.h"

// Up to this many taps are a fused sum of gathers; more are a reduction.
enum { MAX_FUSED_TAPS = 4 };

typedef enum Filter { FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC } Filter;
typedef enum Rounding { HALF_DOWN, HALF_UP, ROUND_DOWN, ROUND_UP, ROUND_LEGACY } Rounding;
typedef enum Mapping {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    HALF_PIXEL_FOR_NEAREST,
    CROP_AND_RESIZE
} Mapping;

// Coordinates are float32, as in other runtimes, so that ties fall on the same side.
typedef struct Scaling {
    int64_t from;
    int64_t to;
    float scale;
    float length; // `to` before it was rounded
    float crop_start;
    float crop_end;
} Scaling;

typedef struct Resize {
    Filter filter;
    Mapping mapping;
    Rounding rounding;
    double cubic_a;
    bool excludes_outside;
    bool is_antialiased;
    Scaling axes[MAX_RANK];
} Resize;

// ---- Reading the node

static void set_scale(Op *op, Scaling *axis, double scale, float rounding) {
    if (!(scale > 0 && scale * (double)axis->from < INT32_MAX && scale < INT32_MAX)) {
        op_invalid(op, "the scale %g is not positive, or too large", scale);
        return;
    }
    axis->scale = (float)scale;
    axis->length = axis->scale * (float)axis->from;
    axis->to = axis->scale == 1 ? axis->from : (int64_t)(axis->length + rounding);
}

static void set_sizes(Op *op, Scaling *const *axes, Ints sizes) {
    enum { STRETCH, NOT_LARGER };
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    int policy = attr_choice(op, "keep_aspect_ratio_policy", policies);
    float common = policy == NOT_LARGER ? INFINITY : 0;
    for (int i = 0; i < sizes.count; i++) {
        Scaling *axis = axes[i];
        axis->to = checked_size(op, "a size", sizes.items[i], 0);
        axis->length = (float)axis->to;
        axis->scale = axis->from > 0 ? axis->length / (float)axis->from : 1;
        common = policy == NOT_LARGER ? fminf(common, axis->scale) : fmaxf(common, axis->scale);
        if (axis->from == 0 && axis->to > 0) {
            op_invalid(op, "an empty axis cannot grow");
        }
    }
    for (int i = 0; policy != STRETCH && i < sizes.count; i++) {
        set_scale(op, axes[i], common, 0.5F);
    }
}

static bool is_given(Op *op, int index) {
    return has_input(op, index) && input(op, index)->count > 0;
}

static void read_scalings(Op *op, Value x, Resize *resize) {
    enum { ROI = 1, SIZES = 3 };
    int scales_index = op->opset < 11 ? 1 : 2;
    Ints listed = attr_ints(op, "axes");
    int count = listed.count > 0 ? listed.count : rank_of(x);
    Scaling *axes[MAX_RANK] = {0};
    (void)to_axes(op, listed, rank_of(x));
    if (op_failed(op)) {
        return;
    }
    for (int axis = 0; axis < rank_of(x); axis++) {
        resize->axes[axis] = (Scaling){dim(x, axis), dim(x, axis), 1, (float)dim(x, axis), 0, 1};
    }
    for (int i = 0; i < count; i++) {
        axes[i] = &resize->axes[listed.count > 0 ? to_axis(op, listed.items[i], rank_of(x)) : i];
    }
    if (is_given(op, SIZES) && is_given(op, scales_index)) {
        op_invalid(op, "it has both scales and sizes");
    } else if (is_given(op, SIZES)) {
        Ints sizes = known_ints(op, input(op, SIZES));
        if (expect_length(op, "sizes", sizes.count, count)) {
            set_sizes(op, axes, (Ints){sizes.items, count});
        }
    } else {
        Reals scales = has_input(op, scales_index) ? known_reals(op, input(op, scales_index))
                                                   : attr_reals(op, "scales");
        for (int i = 0; expect_length(op, "scales", scales.count, count) && i < count; i++) {
            set_scale(op, axes[i], scales.items[i], 0);
        }
    }
    if (resize->mapping == CROP_AND_RESIZE && is_given(op, ROI)) {
        Reals roi = known_reals(op, input(op, ROI));
        for (int i = 0; expect_length(op, "roi", roi.count, 2 * count) && i < count; i++) {
            axes[i]->crop_start = (float)roi.items[i];
            axes[i]->crop_end = (float)roi.items[count + i];
        }
    }
}

static Resize read_resize(Op *op, Value x) {
    static const char *const filters[] = {"nearest", "linear", "cubic", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    static const char *const mappings[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    Resize resize = {.filter = (Filter)attr_choice(op, "mode", filters),
                     .mapping = ASYMMETRIC,
                     .rounding = ROUND_LEGACY,
                     .cubic_a = attr_float(op, "cubic_coeff_a", -0.75F),
                     .excludes_outside = attr_flag(op, "exclude_outside", false),
                     .is_antialiased = attr_flag(op, "antialias", false)};
    if (op->opset >= 11) {
        resize.mapping = (Mapping)attr_choice(op, "coordinate_transformation_mode", mappings);
        resize.rounding = (Rounding)attr_choice(op, "nearest_mode", roundings);
    }
    read_scalings(op, x, &resize);
    return resize;
}

// ---- Coordinates

// The scale alone cannot tell: float32 rounds the ratio of two long axes to 1.
static bool is_unchanged(const Scaling *axis) {
    return axis->scale == 1 && axis->to == axis->from && axis->crop_start == 0 &&
           axis->crop_end == 1;
}

static float source_coordinate(Mapping mapping, const Scaling *axis, int64_t position) {
    float at = (float)position;
    float last = (float)(axis->from - 1);
    float centred = ((at + 0.5F) / axis->scale) - 0.5F;
    switch (mapping) {
    case HALF_PIXEL_SYMMETRIC:
        return ((float)axis->from / 2 * (1 - ((float)axis->to / axis->length))) + centred;
    case PYTORCH_HALF_PIXEL:
        return axis->to > 1 ? centred : 0;
    case ALIGN_CORNERS:
        return axis->to > 1 ? at * last / (float)(axis->to - 1) : 0;
    case ASYMMETRIC:
        return at / axis->scale;
    case HALF_PIXEL_FOR_NEAREST:
        return (at + 0.5F) / axis->scale;
    case CROP_AND_RESIZE:
        if (axis->to <= 1) {
            return (axis->crop_start + axis->crop_end) / 2 * last;
        }
        return (axis->crop_start * last) +
               (at * (axis->crop_end - axis->crop_start) * last / (float)(axis->to - 1));
    default:
        return centred;
    }
}

// NaN gives 0.
static int32_t clamp_to_axis(double position, const Scaling *axis) {
    return (int32_t)fmin(fmax(position, 0), fmin((double)axis->from - 1, INT32_MAX));
}

static Value nearest_positions(Op *op, const Resize *resize, const Scaling *axis) {
    const double tie_margin = 1e-6; // a half that float32 has missed by a rounding is still one
    Rounding rounding = resize->rounding;
    if (rounding == ROUND_LEGACY) {
        rounding = axis->scale < 1 ? ROUND_UP : ROUND_DOWN;
    }
    int32_t *positions = new_table(op, axis->to, sizeof *positions);
    for (int64_t i = 0; positions != NULL && i < axis->to; i++) {
        double at = source_coordinate(resize->mapping, axis, i);
        const double rounded[] = {[HALF_DOWN] = ceil(at - 0.5 - tie_margin),
                                  [HALF_UP] = floor(at + 0.5 + tie_margin),
                                  [ROUND_DOWN] = floor(at),
                                  [ROUND_UP] = ceil(at)};
        positions[i] = clamp_to_axis(rounded[rounding], axis);
    }
    return shape_literal(op, TENON_INT32, SHAPE(axis->to), positions);
}

// ---- Filters

static double filter_weight(const Resize *resize, double distance) {
    double d = fabs(distance);
    double a = resize->cubic_a;
    if (resize->filter == FILTER_LINEAR) {
        return fmax(1 - d, 0);
    }
    if (d <= 1) {
        return ((((a + 2) * d) - (a + 3)) * d * d) + 1;
    }
    return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

// Antialiasing widens the filter by the factor by which the axis shrinks.
static double filter_scale(const Resize *resize, const Scaling *axis) {
    return resize->is_antialiased ? fmin(axis->scale, 1) : 1;
}

// Fills column `column` of the two [taps, axis->to] tables.
static void fill_taps(const Resize *resize, const Scaling *axis, int64_t column, int64_t taps,
                      int32_t *positions, float *weights) {
    double at = source_coordinate(resize->mapping, axis, column);
    double first = floor(at) + 1 - ((double)taps / 2);
    double total = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        double source = first + (double)tap;
        int32_t clamped = clamp_to_axis(source, axis);
        double weight = filter_weight(resize, (source - at) * filter_scale(resize, axis));
        weight = resize->excludes_outside && clamped != source ? 0 : weight;
        positions[(tap * axis->to) + column] = clamped;
        weights[(tap * axis->to) + column] = (float)weight;
        total += weight;
    }
    for (int64_t tap = 0; tap < taps && total != 0; tap++) {
        weights[(tap * axis->to) + column] /= (float)total;
    }
}

// The result is widened.
static Value filter_axis(Op *op, const Resize *resize, Value x, int axis) {
    const Scaling *scaling = &resize->axes[axis];
    double radius = (resize->filter == FILTER_LINEAR ? 1 : 2) / filter_scale(resize, scaling);
    int64_t taps = 2 * (int64_t)fmin(ceil(radius), INT32_MAX);
    int32_t *positions = new_table(op, size_product(op, taps, scaling->to), sizeof *positions);
    float *weights = new_table(op, size_product(op, taps, scaling->to), sizeof *weights);
    if (positions == NULL || weights == NULL) {
        return x;
    }
    for (int64_t column = 0; column < scaling->to; column++) {
        fill_taps(resize, scaling, column, taps, positions, weights);
    }
    int64_t group = taps > MAX_FUSED_TAPS ? taps : 1;
    Value sum = NULL;
    for (int64_t tap = 0; tap < taps; tap += group) {
        Shape shape = group > 1 ? SHAPE(group, scaling->to) : SHAPE(scaling->to);
        Value from = shape_literal(op, TENON_INT32, shape, positions + (tap * scaling->to));
        Value weight = shape_literal(op, TENON_FLOAT32, shape, weights + (tap * scaling->to));
        for (int later = axis + 1; later < rank_of(x); later++) {
            weight = unsqueeze(weight, rank_of(weight));
        }
        Value term = as_real(gather(x, axis, from, false));
        term = mul(term, cast(weight, term->type));
        term = group > 1 ? squeeze(reduce(term, axis_bit(axis), REDUCE_SUM), axis) : term;
        sum = sum != NULL ? add(sum, term) : term;
    }
    return sum != NULL ? sum : x;
}

// Where a crop reaches outside the input, the result is `extrapolation_value`.
static Value fill_outside(Op *op, const Resize *resize, Value y, int axis) {
    const Scaling *scaling = &resize->axes[axis];
    uint8_t *is_outside = new_table(op, scaling->to, sizeof *is_outside);
    for (int64_t i = 0; is_outside != NULL && i < scaling->to; i++) {
        float at = source_coordinate(resize->mapping, scaling, i);
        is_outside[i] = at < 0 || at > (float)(scaling->from - 1);
    }
    Value mask = shape_literal(op, TENON_BOOL, SHAPE(scaling->to), is_outside);
    Value fill = scalar_like(y, attr_float(op, "extrapolation_value", 0));
    return where(along(mask, axis, rank_of(y)), fill, y);
}

void lower_resize(Op *op) {
    Value x = input(op, 0);
    Resize resize = read_resize(op, x);
    Value positions[MAX_RANK] = {0};
    Shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = resize.axes[axis].to;
    }
    Value zeros = filled(op->graph, x->type, shape, 0);
    if (op_failed(op) || zeros->count == 0) {
        output(op, 0, zeros);
        return;
    }
    Value y = x;
    // An inner axis is the dearer to filter, so its turn comes when the image is smallest: the axes
    // that shrink go from the outside in, and then the others from the inside out.
    for (int turn = 0; turn < 2 * shape.rank; turn++) {
        int axis = turn < shape.rank ? turn : (2 * shape.rank) - 1 - turn;
        if (is_unchanged(&resize.axes[axis]) ||
            (shape.dims[axis] < dim(x, axis)) != (turn < shape.rank)) {
            continue;
        }
        if (resize.filter == FILTER_NEAREST) {
            positions[axis] = nearest_positions(op, &resize, &resize.axes[axis]);
        } else {
            y = filter_axis(op, &resize, y, axis);
        }
    }
    y = take_per_axis(y->type == x->type ? y : saturate(y, x->type), positions);
    for (int axis = 0; resize.mapping == CROP_AND_RESIZE && axis < shape.rank; axis++) {
        y = is_unchanged(&resize.axes[axis]) ? y : fill_outside(op, &resize, y, axis);
    }
    output(op, 0, y);
}
