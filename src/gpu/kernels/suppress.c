// Non-maximum suppression. Each class's boxes are sorted by score, and one workgroup then settles
// them in that order. If many may be kept, it does so in stages, and after each stage the whole GPU
// strikes out the later boxes that the newly kept ones overlap.
#include <string.h>

#include "gpu/kernels/sort.h"

extern const char suppress_wgsl[];

enum { SHORTEST_STAGE = 2 * MAX_THREADS, MOST_STAGES = 16, COUNT_WORDS = 2, CORNERS = 4 };

static Sort score_sort(const Kernel *kernel) {
    const int64_t *dims = kernel->inputs[SUPPRESS_SCORES].view.shape.dims;
    return (Sort){.walk = {{{0}, {0, 1}, {2}}, {0, 2, 1}, 1},
                  .type = TENON_FLOAT32,
                  .wants_most = true,
                  .spare_words = COUNT_WORDS,
                  .rows = dims[0] * dims[1],
                  .length = dims[2],
                  .kept = dims[2]};
}

size_t suppress_workspace(const Hardware *hardware, const Kernel *kernel) {
    Sort sort = score_sort(kernel);
    return sort_workspace(hardware, &sort);
}

// Places in the order of scores.
typedef struct Stage {
    const Sort *sort;
    Batch batch;
    int64_t sorted; // see launch_sort
    int64_t start;
    int64_t end;
} Stage;

static void launch_stage(Job *job, const Stage *stage, bool strikes) {
    const Kernel *kernel = job->kernel;
    const Sort *sort = stage->sort;
    int64_t blocks = strikes ? ceil_div(sort->length - stage->end, MAX_THREADS) : 1;
    Walk list = walk_plain(1, 1);
    Walk boxes = walk_plain(COORDINATES, CORNERS);
    Shader *shader = job_launch(job, "suppress", suppress_wgsl);
    shader_grid(shader, stage->batch.rows * blocks, MAX_THREADS);
    shader_class(job, shader, TENON_FLOAT32);
    shader_constant(shader, "STRIKES", strikes);
    shader_constant(shader, "IS_CENTRED", kernel->attributes.suppress.is_centred);
    shader_constant(shader, "HAS_SCORE_THRESHOLD", kernel->attributes.suppress.has_score_threshold);
    shader_uniform(shader, "classes", kernel->epilogue.domain.dims[1]);
    shader_uniform(shader, "room", kernel->epilogue.domain.dims[2] - 1);
    shader_uniform(shader, "length", sort->length);
    shader_uniform(shader, "row_words", sort_row_words(sort));
    shader_uniform(shader, "sorted", stage->sorted);
    shader_argument(shader, "first_row", stage->batch.first_row);
    shader_argument(shader, "blocks", blocks);
    shader_argument(shader, "start", stage->start);
    shader_argument(shader, "end", stage->end);
    shader_input(shader, "boxes", &kernel->inputs[SUPPRESS_BOXES], &boxes);
    shader_input(shader, "thresholds", &kernel->inputs[SUPPRESS_THRESHOLDS], &list);
    if (!strikes) {
        shader_input(shader, "scores", &kernel->inputs[SUPPRESS_SCORES], &sort->walk);
        shader_input(shader, "allowed", &kernel->inputs[SUPPRESS_MOST], &list);
        shader_finish(shader, kernel, &sort->walk);
    }
    shader_workspace_words(shader);
}

// Scores that fail the threshold become equal, so that a class with none left is in order at once.
enum { SCORE, THRESHOLD, PASSES, LOWEST, CHOSEN, SCORE_STEPS };
static Expression passing_scores(const Kernel *kernel, Operand operands[2],
                                 Step steps[SCORE_STEPS]) {
    const Step wanted[SCORE_STEPS] = {
        [SCORE] = {STEP_LOAD, TENON_FLOAT32, .arguments = {NO_STEP, NO_STEP, NO_STEP}},
        [THRESHOLD] = {STEP_LOAD, TENON_FLOAT32, .arguments = {NO_STEP, NO_STEP, NO_STEP},
                       .operand = 1},
        [PASSES] = {STEP_MAP, TENON_BOOL, MAP_LESS, .arguments = {THRESHOLD, SCORE, NO_STEP}},
        [LOWEST] = {STEP_IMMEDIATE, TENON_FLOAT32, .arguments = {NO_STEP, NO_STEP, NO_STEP},
                    .immediate = type_lowest(TENON_FLOAT32)},
        [CHOSEN] = {STEP_MAP, TENON_FLOAT32, MAP_WHERE, .arguments = {PASSES, SCORE, LOWEST}}};
    memcpy(steps, wanted, sizeof wanted);
    operands[0] = kernel->inputs[SUPPRESS_SCORES];
    operands[1] = kernel->inputs[SUPPRESS_THRESHOLDS];
    const View *pair = &operands[1].view;
    operands[1].view =
        (View){.shape = operands[0].view.shape, .offset = pair->offset + pair->strides[0]};
    return (Expression){operands[0].view.shape, operands, 2, steps,
                        kernel->attributes.suppress.has_score_threshold ? SCORE_STEPS : 1};
}

void translate_suppress(Job *job) {
    Operand operands[2];
    Step steps[SCORE_STEPS];
    Expression values = passing_scores(job->kernel, operands, steps);
    Sort sort = score_sort(job->kernel);
    sort.values = &values;
    int64_t room = job->kernel->epilogue.domain.dims[2] - 1;
    int64_t step = room <= SHORTEST_STAGE
                       ? sort.length
                       : round_up(ceil_div(sort.length, MOST_STAGES), SHORTEST_STAGE);
    for (Batch batch = sort_batch(job, &sort, 0); batch.rows;
         batch = sort_batch(job, &sort, batch.first_row + batch.rows)) {
        Stage stage = {&sort, batch, launch_sort(job, &sort, batch), 0, 0};
        for (; stage.start < sort.length; stage.start = stage.end) {
            stage.end = min_i64(stage.start + step, sort.length);
            launch_stage(job, &stage, false);
            if (stage.end < sort.length) {
                launch_stage(job, &stage, true);
            }
        }
    }
}
