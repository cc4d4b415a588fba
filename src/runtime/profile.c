// Turns a run's kernel times into records.
#include "runtime/run.h"

static bool describe_nodes(Run *run, const Stage *stage, const Kernel *kernel,
                           tenon_profile_record *record) {
    size_t *nodes = ARENA_NEW(&run->arena, size_t, kernel->origin_count);
    const char **names = ARENA_NEW(&run->arena, const char *, kernel->origin_count);
    const char **types = ARENA_NEW(&run->arena, const char *, kernel->origin_count);
    if (!nodes || !names || !types) {
        return false;
    }
    for (int index = 0; index < kernel->origin_count; index++) {
        int origin =
            layers_node(&run->session->compiler.layers, kernel->origins[index], stage->layer);
        const OnnxNode *node = run->session->model.flat.nodes.items[origin].onnx;
        nodes[index] = (size_t)run->session->model.flat.nodes.items[origin].number;
        names[index] = node->name;
        types[index] = node->op_type;
    }
    record->nodes = nodes;
    record->node_names = names;
    record->op_types = types;
    record->node_count = (size_t)kernel->origin_count;
    return true;
}

static const tenon_profile_tensor *describe_buffers(Run *run, const Stage *stage,
                                                    const int *buffers, int count) {
    tenon_profile_tensor *tensors = ARENA_NEW(&run->arena, tenon_profile_tensor, count);
    for (int index = 0; tensors && index < count; index++) {
        tensors[index] = stage->buffer_shapes[buffers[index]];
    }
    return tensors;
}

static bool describe_tensors(Run *run, const Stage *stage, const Kernel *kernel,
                             tenon_profile_record *record) {
    int buffers[MAX_KERNEL_READS];
    record->input_count = (size_t)kernel_reads(kernel, buffers);
    record->inputs = describe_buffers(run, stage, buffers, (int)record->input_count);
    record->output_count = (size_t)kernel_writes(kernel, buffers);
    record->outputs = describe_buffers(run, stage, buffers, (int)record->output_count);
    return record->inputs && record->outputs;
}

static uint64_t since(uint64_t time, uint64_t start) {
    return time > start ? time - start : 0;
}

Status run_report_profile(Run *run) {
    tenon_profile profile = {0};
    size_t total = 0;
    for (int index = 0; index < run->timings.count; index++) {
        total += (size_t)run->timings.items[index].stage->schedule.kernel_count;
    }
    profile.records = ARENA_NEW(&run->arena, tenon_profile_record, total);
    if (!profile.records) {
        return fail_memory();
    }
    for (int index = 0; index < run->timings.count; index++) {
        const Timing *timing = &run->timings.items[index];
        const Stage *stage = timing->stage;
        const ProgramCalls *calls = stage->owner->provider->program;
        for (int at = 0; at < stage->schedule.kernel_count; at++) {
            tenon_profile_record *record = &profile.records[profile.count++];
            record->provider = stage->owner->provider->name;
            record->kernel = calls->name ? calls->name : calls->kernel_name(stage->program, at);
            record->start_ns = since(timing->times[at].start_ns, run->start_ns);
            record->end_ns = since(timing->times[at].end_ns, run->start_ns);
            if (!describe_nodes(run, stage, &stage->schedule.kernels[at], record) ||
                !describe_tensors(run, stage, &stage->schedule.kernels[at], record)) {
                return fail_memory();
            }
        }
    }
    run->profiler(run->profiler_user, &profile);
    return TENON_OK;
}
