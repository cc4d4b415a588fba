// Instance and group norm of channels-last images. A task is some pixels of one image, with all
// their channels. It runs twice: to find each channel's moments, and then to rescale.
#include <math.h>
#include <string.h>

#include "providers/cpu/job.h"

enum {
    CHUNK_ELEMENTS = 4096,
    FEWEST_CHUNK_PIXELS = 8,
    TASK_ELEMENTS = 16384,
    MOST_TASKS = 64, // unless there are more images; the same for any number of threads
    FEWEST_PIXELS = 64,
    FEWEST_CHANNELS = 8,
    MOST_CHANNELS = 4096,
    MOST_FOLDED = 4,
    NORM_STEPS = 4
};

typedef struct NormPlan {
    AxisList rows; // the axes of the images, and then those of the pixels
    AxisList columns;
    Axes pixel_axes;
    int64_t images;
    int64_t pixels;
    int64_t channels;
    int64_t group; // neighbouring channels that are normalised together
    int64_t pitch; // the channels, padded to whole vectors
    int64_t splits;
    int64_t split_pixels;
    int64_t chunk_pixels;
    // The epilogue's first steps, where they only scale or shift each channel, are folded into the
    // norm's own scale and shift. `whole` has their operands, and `rest` is what remains.
    const Step *folded[MOST_FOLDED];
    const Step *factors[MOST_FOLDED];
    int folded_count;
    FusedExpression whole;
    Expression rest;
    // Likewise, a bias that the prologue adds to each channel only moves the channel's mean.
    const Step *bias;
    FusedExpression biased;
    Expression unbiased;
    size_t moments; // this and the next: in the common scratch
    size_t rescalings;
    size_t chunk;
} NormPlan;

static Moments moments_of(const NormPlan *plan, const Worker *worker, int64_t task) {
    int64_t left = plan->pixels - task % plan->splits * plan->split_pixels;
    float *means = (float *)(worker->common + plan->moments) + task * 2 * plan->pitch;
    return (Moments){means, means + plan->pitch, min_i64(left, plan->split_pixels)};
}

static Rescaling rescaling_of(const NormPlan *plan, const Worker *worker, int64_t image) {
    float *centres = (float *)(worker->common + plan->rescalings) + image * 3 * plan->pitch;
    return (Rescaling){centres, centres + plan->pitch, centres + 2 * plan->pitch};
}

static Region chunk_region(const NormPlan *plan, int64_t task, int64_t done, int64_t pixels) {
    return (Region){task / plan->splits * plan->pixels + task % plan->splits * plan->split_pixels +
                        done,
                    0,
                    {min_i64(plan->chunk_pixels, pixels - done), plan->channels}};
}

static void find_moments(const Job *job, Worker *worker, int64_t index) {
    const NormPlan *plan = job->plan;
    Plane room = dense_plane(scratch_at(worker, plan->chunk), plan->channels);
    Moments moments = moments_of(plan, worker, index);
    int64_t pixels = moments.rows;
    for (moments.rows = 0; moments.rows < pixels; moments.rows += plan->chunk_pixels) {
        Region region = chunk_region(plan, index, moments.rows, pixels);
        job->isa->add_moments(moments, view_region(job, worker, &region, room), region.extent);
    }
}

// Writes the number that a load gives for each channel of an image.
static void load_channels(const NormPlan *plan, const Worker *worker, const FusedExpression *fused,
                          const Step *load, int64_t image, float *out) {
    const Operand *operand = &fused->expression->operands[load->operand];
    int64_t stride = nest_stride(&fused->columns, load->operand);
    for (int64_t first = 0, run = 0; first < plan->channels; first += run) {
        int64_t addresses[MAX_LOOP_VIEWS];
        memset(addresses, 0, (size_t)fused->rows.view_count * sizeof *addresses);
        nest_locate(&fused->rows, image * plan->pixels, addresses);
        run = nest_locate(&fused->columns, first, addresses);
        const float *x = worker->buffers[operand->buffer];
        for (int64_t at = 0; at < run; at++) {
            out[first + at] = x[operand->view.offset + addresses[load->operand] + at * stride];
        }
    }
}

// Merges the moments of all tasks of an image, for the group that begins at `first`. On entry the
// centres are the biases.
static void rescale_group(const Job *job, const Worker *worker, int64_t image, int64_t first) {
    const NormPlan *plan = job->plan;
    Rescaling rescaling = rescaling_of(plan, worker, image);
    const float *biases = rescaling.centres;
    double origin =
        (double)moments_of(plan, worker, image * plan->splits).means[first] + biases[first];
    double sum = 0;
    double squares = 0;
    for (int64_t split = 0; split < plan->splits; split++) {
        Moments moments = moments_of(plan, worker, image * plan->splits + split);
        for (int64_t at = first; at < first + plan->group; at++) {
            double gap = (double)moments.means[at] + biases[at] - origin;
            sum += gap * (double)moments.rows;
            squares += moments.squares[at] + gap * gap * (double)moments.rows;
        }
    }
    double count = (double)(plan->pixels * plan->group);
    double variance = squares / count - sum / count * (sum / count);
    for (int64_t at = first; at < first + plan->group; at++) {
        rescaling.centres[at] = (float)(origin + sum / count - biases[at]);
        rescaling.scales[at] = (float)(1 / sqrt(variance + job->kernel->attributes.rows.epsilon));
    }
}

static void fold_steps(const Job *job, const Worker *worker, int64_t image) {
    const NormPlan *plan = job->plan;
    Rescaling rescaling = rescaling_of(plan, worker, image);
    float *factors = scratch_at(worker, plan->chunk);
    for (int step = 0; step < plan->folded_count; step++) {
        load_channels(plan, worker, &plan->whole, plan->factors[step], image, factors);
        for (int64_t at = 0; at < plan->channels; at++) {
            if (plan->folded[step]->function == MAP_MUL) {
                rescaling.scales[at] *= factors[at];
                rescaling.shifts[at] *= factors[at];
            } else {
                rescaling.shifts[at] += factors[at];
            }
        }
    }
}

static void find_rescalings(const Job *job, Worker *worker) {
    const NormPlan *plan = job->plan;
    memset(worker->common + plan->rescalings, 0,
           (size_t)(plan->images * 3 * plan->pitch) * sizeof(float));
    for (int64_t image = 0; image < plan->images; image++) {
        if (plan->bias) {
            load_channels(plan, worker, &plan->biased, plan->bias, image,
                          rescaling_of(plan, worker, image).centres);
        }
        for (int64_t first = 0; first < plan->channels; first += plan->group) {
            rescale_group(job, worker, image, first);
        }
        fold_steps(job, worker, image);
    }
}

static void rescale_pixels(const Job *job, Worker *worker, int64_t index) {
    const NormPlan *plan = job->plan;
    Plane room = dense_plane(scratch_at(worker, plan->chunk), plan->channels);
    int64_t pixels = moments_of(plan, worker, index).rows;
    for (int64_t done = 0; done < pixels; done += plan->chunk_pixels) {
        Region region = chunk_region(plan, index, done, pixels);
        Plane stored = fused_find_output(&job->epilogue, worker, &region);
        job->isa->rescale_columns(stored.data ? stored : room,
                                  view_region(job, worker, &region, room), region.extent,
                                  rescaling_of(plan, worker, index / plan->splits));
        if (!stored.data) {
            fused_run(&job->epilogue, worker, &region, room);
        }
    }
}

// ---- Planning

// In the order of memory, the axes must be: kept (images), reduced (pixels), kept (groups) and
// reduced (a group's channels). The first and the last kind may be absent.
static bool describe(const Kernel *kernel, NormPlan *plan) {
    enum { IMAGES, PIXELS, GROUPS, CHANNELS, KINDS };
    View view = leading_view(&kernel->prologue);
    int order[MAX_RANK];
    view_order(&view, order);
    int64_t counts[KINDS] = {1, 1, 1, 1};
    int kind = IMAGES;
    for (int at = 0; at < view.shape.rank; at++) {
        int axis = order[at];
        if (view.shape.dims[axis] == 1) {
            continue;
        }
        kind += ((kernel->attributes.rows.axes & axis_bit(axis)) != 0) != kind % 2;
        if (kind == KINDS) {
            return false;
        }
        AxisList *list = kind < GROUPS ? &plan->rows : &plan->columns;
        list->axes[list->count++] = axis;
        plan->pixel_axes |= kind == PIXELS ? axis_bit(axis) : 0;
        counts[kind] *= view.shape.dims[axis];
    }
    plan->images = counts[IMAGES];
    plan->pixels = counts[PIXELS];
    plan->group = counts[CHANNELS];
    plan->channels = counts[GROUPS] * plan->group;
    return plan->pixels >= FEWEST_PIXELS && plan->channels >= FEWEST_CHANNELS &&
           plan->channels <= MOST_CHANNELS;
}

bool image_norm_suits(const Job *job) {
    const Kernel *kernel = job->kernel;
    return kernel->primitive == PRIM_NORMALISE && kernel->attributes.rows.is_centred &&
           type_class(kernel->type) == CLASS_F32 && describe(kernel, &(NormPlan){0});
}

// The one step that reads a step, or NO_STEP if there are several or none.
static int only_reader(const Expression *expression, int source) {
    int reader = NO_STEP;
    int count = 0;
    for (int at = source + 1; at < expression->step_count; at++) {
        for (int i = 0; i < COUNT_OF(expression->steps[at].arguments); i++) {
            if (expression->steps[at].arguments[i] == source) {
                reader = at;
                count++;
            }
        }
    }
    return count == 1 ? reader : NO_STEP;
}

static bool is_channel_load(const NormPlan *plan, const Expression *expression, const Step *step) {
    bool is = step->kind == STEP_LOAD && step->type == TENON_FLOAT32;
    for (int axis = 0; is && axis < expression->domain.rank; axis++) {
        is = !(plan->pixel_axes & axis_bit(axis)) ||
             expression->operands[step->operand].view.strides[axis] == 0;
    }
    return is;
}

// A folded step's operand may keep the channels' axes from merging into one loop.
static void forget_unread_strides(Expression *rest) {
    bool is_used[MAX_STEPS] = {0};
    bool is_read[MAX_OPERANDS] = {0};
    is_used[rest->step_count - 1] = true;
    for (int at = rest->step_count - 1; at >= 0; at--) {
        const Step *step = &rest->steps[at];
        for (int i = 0; is_used[at] && i < COUNT_OF(step->arguments); i++) {
            is_used[step->arguments[i] == NO_STEP ? at : step->arguments[i]] = true;
        }
        if (is_used[at] &&
            (step->kind == STEP_LOAD || step->kind == STEP_IOTA || step->kind == STEP_TAKE)) {
            is_read[step->operand] = true;
        }
    }
    for (int at = 0; at < rest->operand_count; at++) {
        if (!is_read[at]) {
            rest->operands[at].view = (View){.shape = rest->domain};
        }
    }
}

static bool fold_epilogue(Job *job, NormPlan *plan) {
    const Expression *whole = &job->kernel->epilogue;
    Expression *rest = &plan->rest;
    *rest = *whole;
    rest->steps = ARENA_NEW(job->arena, Step, whole->step_count);
    rest->operands = ARENA_NEW(job->arena, Operand, whole->operand_count + 1);
    if (!rest->steps || !rest->operands) {
        return false;
    }
    for (int at = 0; at < whole->operand_count; at++) {
        rest->operands[at] = whole->operands[at];
    }
    int last = 0;
    for (int at = 0; at < whole->step_count; at++) {
        rest->steps[at] = whole->steps[at];
        last = whole->steps[at].kind == STEP_RESULT ? at : last;
    }
    while (plan->folded_count < MOST_FOLDED && only_reader(whole, last) != NO_STEP) {
        int reader = only_reader(whole, last);
        const Step *step = &whole->steps[reader];
        if (!step_is_map(step, MAP_MUL) && !step_is_map(step, MAP_ADD)) {
            break;
        }
        const Step *factor = &whole->steps[step->arguments[step->arguments[0] == last]];
        if (!is_channel_load(plan, whole, factor)) {
            break;
        }
        plan->folded[plan->folded_count] = step;
        plan->factors[plan->folded_count++] = factor;
        rest->steps[reader] = rest->steps[last];
        last = reader;
    }
    forget_unread_strides(rest);
    plan->whole.expression = whole;
    job->epilogue.expression = rest;
    return fused_arrange(&plan->whole, job->arena, &plan->rows, &plan->columns);
}

static bool fold_bias(Job *job, NormPlan *plan) {
    const Expression *whole = &job->kernel->prologue;
    const Step *steps = whole->steps;
    if (whole->step_count != 3 || steps[0].kind != STEP_LOAD || steps[0].operand != 0 ||
        !is_channel_load(plan, whole, &steps[1]) || !step_is_map(&steps[2], MAP_ADD)) {
        return true;
    }
    plan->bias = &steps[1];
    plan->unbiased = (Expression){whole->domain, whole->operands, 1, whole->steps, 1};
    plan->biased.expression = whole;
    job->prologue.expression = &plan->unbiased;
    return fused_arrange(&plan->biased, job->arena, &plan->rows, &plan->columns);
}

bool plan_image_norm(Job *job) {
    NormPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !describe(job->kernel, plan) || !fold_epilogue(job, plan) ||
        !fold_bias(job, plan) ||
        !job_compile_over(job, &job->prologue, &plan->rows, &plan->columns) ||
        !job_compile_over(job, &job->epilogue, &plan->rows, &plan->columns)) {
        return false;
    }
    plan->pitch = round_up(plan->channels, job->isa->lanes);
    plan->chunk_pixels = max_i64(CHUNK_ELEMENTS / plan->channels, FEWEST_CHUNK_PIXELS);
    int64_t splits = min_i64(ceil_div(plan->pixels * plan->channels, TASK_ELEMENTS),
                             ceil_div(MOST_TASKS, plan->images));
    plan->split_pixels = round_up(ceil_div(plan->pixels, splits), plan->chunk_pixels);
    plan->splits = ceil_div(plan->pixels, plan->split_pixels);
    job->task_count = plan->images * plan->splits;
    plan->moments = job_reserve(job, job->task_count * 2 * plan->pitch, sizeof(float));
    plan->rescalings = job_reserve(job, plan->images * 3 * plan->pitch, sizeof(float));
    plan->chunk = job_reserve(job, plan->chunk_pixels * plan->channels, sizeof(float));
    job->work += (double)job->results * NORM_STEPS;
    job->name = "image_norm";
    job->task = find_moments;
    job->conclude = find_rescalings;
    job->second_task = rescale_pixels;
    return true;
}
