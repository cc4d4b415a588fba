// Finds the outputs that may overwrite an input.
#include "compiler/in_place.h"

Value in_place_root(Value result) {
    return unreshaped(result)->primitive == PRIM_SCATTER ? unreshaped(result) : result;
}

// The register whose storage a stage's output may share, or NO_REGISTER. It is an input that the
// output's first kernel only copies, and that kernel is then left out. The output's other kernels
// may not read that input. Nor may any kernel after them, unless they leave its elements as they
// are.
static int find_source(const Stage *stage, int output, bool only_appends) {
    const Schedule *schedule = &stage->schedule;
    int source = NO_BUFFER;
    int writers = 0;
    for (int index = 0; index < schedule->kernel_count; index++) {
        const Kernel *kernel = &schedule->kernels[index];
        bool writes = kernel_writes_output(schedule, kernel, output);
        int reads[MAX_KERNEL_READS];
        int count = kernel_reads(kernel, reads);
        writers += writes;
        if (writers == 1 && source == NO_BUFFER) {
            if (!kernel_is_mirror(kernel) || !count ||
                schedule->buffers[reads[0]].kind != BUFFER_INPUT) {
                return NO_REGISTER;
            }
            source = reads[0];
        }
        while (writers > 1 && (writes || !only_appends) && count > 0) {
            if (reads[--count] == source) {
                return NO_REGISTER;
            }
        }
    }
    return source == NO_BUFFER ? NO_REGISTER : stage->inputs[schedule->buffers[source].index];
}

void in_place_find_sources(Plan *plan, const FlatGraph *flat, bool is_in_loop) {
    for (int number = 0; number < plan->stages.count; number++) {
        const Stage *stage = &plan->stages.items[number];
        bool may_donate = is_in_loop && stage->owner->provider->kernel_compiler;
        for (int at = 0; at < stage->schedule.output_count; at++) {
            Register *output = &plan->registers.items[stage->outputs[at]];
            output->past = output->pitch.capacity ? find_source(stage, at, true) : NO_REGISTER;
            int donor = may_donate ? find_source(stage, at, false) : NO_REGISTER;
            const Register *input = donor == NO_REGISTER ? NULL : &plan->registers.items[donor];
            if (input && donor < plan->input_count && !input->item && input->last_stage == number &&
                flat_value_is_spent(&flat->values.items[input->value], plan->end) &&
                input->type == output->type && shape_equal(&input->shape, &output->shape)) {
                output->donor = donor + 1;
            }
        }
    }
}
