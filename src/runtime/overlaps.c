// Refuses a tensor given for an output if it shares memory with any other of the run's.
#include <stdlib.h>

#include "runtime/run.h"

typedef struct Use {
    const Context *context;
    Footprint footprint;
    const char *name;
    bool is_output;
} Use;

typedef LIST(Use) Uses;

static Footprint footprint_of(const Tensor *tensor) {
    if (!tensor->context) {
        return (Footprint){0, (uintptr_t)tensor->memory, tensor_bytes(tensor)};
    }
    const Provider *provider = tensor->context->provider;
    return provider->memory->footprint ? provider->memory->footprint(tensor->memory)
                                       : footprint_apart(tensor->memory);
}

// `tensor` may be a sequence.
static Status add_use(Run *run, Uses *uses, const Tensor *tensor, const char *name,
                      bool is_output) {
    for (int index = 0; index < tensor->items.count; index++) {
        TRY(add_use(run, uses, tensor->items.items[index], name, is_output));
    }
    if (!tensor->memory || !tensor_bytes(tensor)) {
        return TENON_OK;
    }
    Use use = {tensor->context, footprint_of(tensor), name, is_output};
    return LIST_PUSH(&run->arena, uses, use) ? TENON_OK : fail_memory();
}

static int compare(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

static int by_space(const Use *a, const Use *b) {
    int order = compare((uintptr_t)a->context, (uintptr_t)b->context);
    return order ? order : compare(a->footprint.space, b->footprint.space);
}

static int by_start(const void *first, const void *second) {
    const Use *a = first;
    const Use *b = second;
    int order = by_space(a, b);
    return order ? order : compare(a->footprint.start, b->footprint.start);
}

static uint64_t end_of(const Use *use) {
    return add_saturating(use->footprint.start, use->footprint.bytes);
}

static Status fail_shared(const Use *output, const Use *other) {
    return fail(TENON_ERROR_ARGUMENT, "output \"%s\" shares memory with %s \"%s\"", output->name,
                other->is_output ? "output" : "input", other->name);
}

// Only the use that reaches furthest need be compared: any other that reaches the next overlaps it.
static Status sweep(Use *uses, int count) {
    qsort(uses, (size_t)count, sizeof *uses, by_start);
    const Use *furthest = uses;
    for (const Use *use = uses + 1; use < uses + count; use++) {
        bool overlaps = by_space(use, furthest) == 0 && use->footprint.start < end_of(furthest);
        if (overlaps && (use->is_output || furthest->is_output)) {
            return use->is_output ? fail_shared(use, furthest) : fail_shared(furthest, use);
        }
        if (!overlaps || end_of(use) > end_of(furthest)) {
            furthest = use;
        }
    }
    return TENON_OK;
}

Status run_check_overlaps(Run *run) {
    const Session *session = run->session;
    Uses uses = {0};
    for (int index = 0; index < session->model.inputs.count; index++) {
        const Port *port = &session->model.inputs.items[index];
        TRY(add_use(run, &uses, run->values[port->value], port->name, false));
    }
    for (int index = 0; index < run->binding_count; index++) {
        const OutputBinding *binding = &run->bindings[index];
        // An image is read into a dense copy and written from one, so it may be an input too. But
        // another output might still need that input once the image has been written.
        if (binding->tensor && !(binding->tensor->is_image && run->binding_count == 1)) {
            TRY(add_use(run, &uses, binding->tensor,
                        session->model.outputs.items[binding->port].name, true));
        }
    }
    return uses.count > 1 ? sweep(uses.items, uses.count) : TENON_OK;
}
