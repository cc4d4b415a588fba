// Keeps, for each of the model's nodes, where it went and why. Nothing falls back silently.
#include "base/text.h"
#include "compiler/partition/delegate.h"

// A node with no primitive of its own left went where its result is computed.
static const char *place_name(const Compiler *compiler, const Segment *segment,
                              const Placement *placement, int index) {
    int device = placement->places[index].device;
    if (compiler_delegates(compiler) && device == NOT_PLACED &&
        !delegate_refusal(segment, placement, index)) {
        return "host";
    }
    const OnnxNode *onnx = compiler->flat->nodes.items[index].onnx;
    for (int at = 0; at < onnx->output_count && device == NOT_PLACED; at++) {
        Value value = onnx->outputs[at] == NO_VALUE ? NULL : segment->values[onnx->outputs[at]];
        if (value && value->primitive == PRIM_SEQUENCE && value->input_count > 0) {
            value = value->inputs[0];
        }
        if (value && !value->is_constant && node_is_tensor(value)) {
            int partition = node_base(value)->partition;
            device = partition ? (partition - 1) % placement->device_count : 0;
        }
    }
    return device == NOT_PLACED ? "host" : compiler->target.devices[device]->provider->name;
}

// Each text is kept once, for as long as the compiler lives. NULL when memory runs out.
static const char *reason_text(Compiler *compiler, const Place *place, const char *refusal) {
    Text text = {0};
    if (refusal) {
        text_print(&text, "%s: %s", compiler->target.delegate->provider->name, refusal);
    }
    for (int device = 0; device < place->device; device++) {
        text_print(&text, "%s%s: %s", text.length ? "; " : "",
                   compiler->target.devices[device]->provider->name, place->reasons[device]);
    }
    Hash key = {0};
    hash_string(&key, text_string(&text));
    char *kept = text.failed ? NULL : table_find(&compiler->reasons, key);
    if (!kept && !text.failed) {
        kept = arena_string(&compiler->arena, text.data, text.length);
        kept = kept && table_put(&compiler->reasons, key, kept) ? kept : NULL;
    }
    text_free(&text);
    return kept;
}

Status report_places(Compiler *compiler, const Segment *segment, const Placement *placement) {
    Status status = TENON_OK;
    int newly_declined = 0;
    int first = NO_NODE;
    for (int at = 0; at < segment->lowered.count && status == TENON_OK; at++) {
        int index = segment->lowered.items[at];
        const Place *place = &placement->places[index];
        NodeReport *report = &compiler->reports[compiler->flat->nodes.items[index].number];
        const char *refusal =
            compiler_delegates(compiler) ? delegate_refusal(segment, placement, index) : NULL;
        bool is_declined = place->device > 0 || refusal;
        const char *reason = is_declined ? reason_text(compiler, place, refusal) : NULL;
        if (is_declined && !reason) {
            status = fail_memory();
        } else if (reason && reason != report->reason && newly_declined++ == 0) {
            first = index;
        }
        report->place = place_name(compiler, segment, placement, index);
        report->reason = reason;
    }
    if (first != NO_NODE) {
        const OnnxNode *onnx = compiler->flat->nodes.items[first].onnx;
        const NodeReport *example = &compiler->reports[compiler->flat->nodes.items[first].number];
        const Target *target = &compiler->target;
        log_message(TENON_LOG_WARNING,
                    "%d node%s left provider %s; node \"%s\" (%s) runs on %s (%s)", newly_declined,
                    newly_declined == 1 ? "" : "s",
                    (target->delegate ? target->delegate : target->devices[0])->provider->name,
                    onnx->name, onnx->op_type, example->place, example->reason);
    }
    return status;
}
