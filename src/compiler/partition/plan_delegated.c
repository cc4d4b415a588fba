// Makes the plan of a delegated subgraph: one stage, and the results that the host knows.
#include <string.h>

#include "compiler/partition/delegate.h"

static int input_register_of(const Plan *plan, int value) {
    int index = 0;
    while (plan->registers.items[index].value != value) {
        index++;
    }
    return index;
}

// ---- The stage

// To runs and profiles it is one kernel.
static Status describe_kernel(const Subgraph *subgraph, Arena *arena, Stage *stage) {
    const OnnxPart *part = &subgraph->part;
    int inputs = part->inputs.count;
    stage->buffer_shapes = ARENA_NEW(arena, tenon_profile_tensor, inputs + 1);
    if (!stage->buffer_shapes) {
        return fail_memory();
    }
    for (int at = 0; at <= inputs; at++) {
        const PartValue *value = at < inputs ? &part->inputs.items[at] : part->outputs.items;
        stage->buffer_shapes[at] = profile_tensor(value->type, &value->shape);
    }
    return schedule_opaque(inputs, part->outputs.count, &subgraph->places, arena, &stage->schedule);
}

static Status connect(const OnnxPart *part, Plan *plan, Stage *stage) {
    stage->inputs = ARENA_NEW(&plan->arena, int, part->inputs.count);
    stage->outputs = ARENA_NEW(&plan->arena, int, part->outputs.count);
    if (!stage->inputs || !stage->outputs) {
        return fail_memory();
    }
    for (int at = 0; at < part->inputs.count; at++) {
        stage->inputs[at] = input_register_of(plan, part->inputs.items[at].value);
        plan->registers.items[stage->inputs[at]].last_stage = 0;
    }
    for (int at = 0; at < part->outputs.count; at++) {
        const PartValue *output = &part->outputs.items[at];
        stage->outputs[at] = plan->registers.count;
        Register made = {.type = output->type,
                         .shape = output->shape,
                         .value = NO_VALUE,
                         .last_stage = 1,
                         .result = output->value,
                         .past = NO_REGISTER};
        if (!LIST_PUSH(&plan->arena, &plan->registers, made)) {
            return fail_memory();
        }
        TRY(plan_add_result(plan, (Result){.value = output->value, .source = stage->outputs[at]}));
    }
    return TENON_OK;
}

// ---- Delegating

// Those that the host computes go too, or they would divide the plan of the others.
static Status decline_all(const Subgraph *subgraph, const char *reason) {
    for (int at = 0; at < subgraph->segment->lowered.count; at++) {
        TRY(delegate_decline(subgraph->compiler, subgraph->segment->lowered.items[at], reason));
    }
    return TENON_PENDING;
}

static Status compile_subgraph(Subgraph *subgraph, Progress progress, Program **program) {
    Device *delegate = subgraph->compiler->target.delegate;
    const Plan *plan = subgraph->segment->plan;
    for (int at = 0; at < subgraph->part.inputs.count; at++) {
        const PartValue *input = &subgraph->part.inputs.items[at];
        if (plan->registers.items[input_register_of(plan, input->value)].pitch.capacity) {
            return fail(TENON_ERROR_ARGUMENT,
                        "\"%s\" is a cache with gaps to grow into, which provider %s cannot read",
                        input->name, delegate->provider->name);
        }
    }
    Status status =
        delegate->provider->delegate->compile(delegate, &subgraph->part, progress, program);
    if (status != TENON_ERROR_UNSUPPORTED) {
        return status;
    }
    TRY(subgraph->status);
    return subgraph->refusals ? TENON_PENDING : decline_all(subgraph, tenon_last_error());
}

static Status add_stage(Subgraph *subgraph, Progress progress) {
    Compiler *compiler = subgraph->compiler;
    Plan *plan = subgraph->segment->plan;
    Stage *stage = NULL;
    TRY(plan_add_stage(plan, compiler->target.delegate_base, compiler->target.delegate, &stage));
    TRY(compile_subgraph(subgraph, progress, &stage->program));
    TRY(describe_kernel(subgraph, &plan->arena, stage));
    return connect(&subgraph->part, plan, stage);
}

// ---- Results

static Status add_known_results(Segment *segment) {
    const FlatGraph *flat = segment->compiler->flat;
    for (int at = 0; at < segment->lowered.count; at++) {
        const FlatNode *node = &flat->nodes.items[segment->lowered.items[at]];
        for (int port = 0; port < node->onnx->output_count && !node->is_static; port++) {
            int value = node->onnx->outputs[port];
            if (value != NO_VALUE && flat->values.items[value].last_use >= segment->plan->end &&
                is_known_result(segment->values[value])) {
                Result result = {.value = value, .source = NO_REGISTER};
                TRY(segment_add_constant(segment, segment->values[value], result));
            }
        }
    }
    return TENON_OK;
}

static bool gives_all_outputs(const FlatGraph *flat, const OnnxPart *part) {
    int given = 0;
    for (int index = 0; index < flat->result_count; index++) {
        for (int at = 0; at < part->outputs.count; at++) {
            given += part->outputs.items[at].value == flat->results[index];
        }
    }
    return given == flat->result_count;
}

static void report(const Subgraph *subgraph) {
    Compiler *compiler = subgraph->compiler;
    const Segment *segment = subgraph->segment;
    const FlatNode *nodes = compiler->flat->nodes.items;
    for (int at = 0, next = 0; at < segment->lowered.count; at++) {
        int index = segment->lowered.items[at];
        bool is_delegated = next < subgraph->places.count && subgraph->places.items[next] == index;
        NodeReport *placed = &compiler->reports[nodes[index].number];
        placed->place = is_delegated ? compiler->target.delegate->provider->name : "host";
        placed->reason = NULL;
        next += is_delegated;
    }
}

Status plan_fill_delegated(Compiler *compiler, Segment *segment, Progress progress) {
    Plan *plan = segment->plan;
    Subgraph subgraph;
    TRY(subgraph_cut(&subgraph, compiler, segment, plan->start, plan->end));
    TRY(subgraph.part.outputs.count ? add_stage(&subgraph, progress) : TENON_OK);
    TRY(add_known_results(segment));
    // Unless it gives every output, one more plan must write the others.
    plan->is_last = plan->end == compiler->flat->nodes.count &&
                    gives_all_outputs(compiler->flat, &subgraph.part);
    report(&subgraph);
    return TENON_OK;
}
