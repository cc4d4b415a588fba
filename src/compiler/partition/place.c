// Gives each of the model's nodes to the first device that takes all of its primitives, and merges
// neighbours into as few partitions as their dependencies allow.
#include "compiler/partition/place.h"

// Views and iotas cost nothing, so each partition has its own.
static bool needs_place(const Node *node) {
    return !node->is_folded && node->primitive != PRIM_INPUT && node->primitive != PRIM_VIEW &&
           node->primitive != PRIM_IOTA;
}

static Place *place_of(const Placement *placement, const Node *node) {
    return &placement->places[node->origin];
}

static bool fits_buffers(const Node *node, size_t limit) {
    bool fits = node_bytes(node) <= limit;
    for (int index = 0; index < node->input_count; index++) {
        fits = fits && node_bytes(node_base(node->inputs[index])) <= limit;
    }
    return fits;
}

static void ask_devices(const Placement *placement, const Node *node) {
    Place *place = place_of(placement, node);
    place->device = 0;
    for (int index = 0; index < placement->device_count; index++) {
        const Device *device = placement->devices[index];
        if (!place->reasons[index]) {
            place->reasons[index] = device->provider->declines(device, node);
        }
        bool is_last = index == placement->device_count - 1;
        if (!place->reasons[index] && placement->avoids_large && !is_last &&
            !fits_buffers(node, device->limits.buffer_bytes)) {
            place->reasons[index] = "a tensor is larger than the device can bind";
        }
    }
}

static Status choose_devices(Placement *placement) {
    int allowed = placement->is_strict ? 1 : placement->device_count;
    for (int at = 0; at < placement->placed.count; at++) {
        int origin = placement->placed.items[at];
        Place *place = &placement->places[origin];
        while (place->reasons[place->device]) {
            if (++place->device == allowed) {
                placement->refused = origin;
                return fail(TENON_ERROR_UNSUPPORTED, "provider %s declines it: %s (%s)",
                            placement->devices[allowed - 1]->provider->name,
                            place->reasons[allowed - 1],
                            placement->is_strict ? "strict mode allows no other"
                                                 : "add cpu to the providers");
            }
        }
    }
    return TENON_OK;
}

// Partitions cycle through the devices in order, and a node joins the earliest that it can.
static int assign_numbers(const Values *sorted, const Placement *placement) {
    int highest = 0;
    for (int at = 0; at < sorted->count; at++) {
        Node *node = sorted->items[at];
        if (!needs_place(node)) {
            continue;
        }
        int number = 1;
        for (int index = 0; index < node->input_count; index++) {
            number = (int)max_i64(number, node_base(node->inputs[index])->partition);
        }
        while ((number - 1) % placement->device_count != place_of(placement, node)->device) {
            number++;
        }
        node->partition = number;
        highest = (int)max_i64(highest, number);
    }
    return highest;
}

// A constant waits for its first reader, or a weight would be decoded whole and handed on. Each
// node's `note` is the reader in the earliest partition so far.
static void delay_constants(const Values *sorted, int device_count) {
    for (int at = 0; at < sorted->count; at++) {
        sorted->items[at]->note = NULL;
    }
    for (int at = sorted->count - 1; at >= 0; at--) {
        Node *node = sorted->items[at];
        const Node *reader = node->note;
        if (node->partition && node->is_constant && reader) {
            node->partition += (reader->partition - node->partition) / device_count * device_count;
        }
        for (int index = 0; index < node->input_count && node->partition; index++) {
            Value base = node_base(node->inputs[index]);
            reader = base->note;
            base->note = reader && reader->partition <= node->partition ? base->note : node;
        }
    }
}

// `note` marks the nodes that are listed already.
static bool export(Graph *graph, Partition *partitions, Value node) {
    if (node->note == partitions) {
        return true;
    }
    node->note = partitions;
    return LIST_PUSH(&graph->arena, &partitions[node->partition].outputs, node);
}

static Status collect(Graph *graph, const Values *sorted, const Values *roots, int highest,
                      Placement *placement) {
    Partition *partitions = graph_allocate(graph, highest + 1, sizeof *partitions);
    bool has_memory = partitions != NULL;
    for (int root = 0; root < roots->count && has_memory; root++) {
        has_memory = export(graph, partitions, roots->items[root]);
    }
    for (int at = 0; at < sorted->count && has_memory; at++) {
        const Node *node = sorted->items[at];
        for (int index = 0; index < node->input_count && node->partition && has_memory; index++) {
            Value base = node_base(node->inputs[index]);
            if (base->partition && base->partition != node->partition) {
                has_memory = export(graph, partitions, base);
            }
        }
    }
    for (int number = 1; number <= highest && has_memory; number++) {
        partitions[number].number = number;
        partitions[number].device = (number - 1) % placement->device_count;
        if (partitions[number].outputs.count > 0) {
            has_memory = LIST_PUSH(&graph->arena, &placement->partitions, partitions[number]);
        }
    }
    return has_memory ? TENON_OK : fail_memory();
}

Place *places_create(Arena *arena, int origin_count) {
    Place *places = ARENA_NEW(arena, Place, origin_count + 1);
    for (int at = 0; places && at <= origin_count; at++) {
        places[at].device = NOT_PLACED;
    }
    return places ? places + 1 : NULL;
}

void places_clear(const Placement *placement) {
    for (int at = 0; at < placement->placed.count; at++) {
        placement->places[placement->placed.items[at]] = (Place){.device = NOT_PLACED};
    }
}

Status place(Graph *graph, const Values *sorted, const Values *roots, Placement *placement) {
    TRY(graph->status);
    for (int at = 0; at < sorted->count; at++) {
        const Node *node = sorted->items[at];
        if (!needs_place(node)) {
            continue;
        }
        if (place_of(placement, node)->device == NOT_PLACED &&
            !LIST_PUSH(&graph->arena, &placement->placed, node->origin)) {
            return fail_memory();
        }
        ask_devices(placement, node);
    }
    TRY(choose_devices(placement));
    int highest = assign_numbers(sorted, placement);
    if (highest > placement->device_count) {
        delay_constants(sorted, placement->device_count);
    }
    return collect(graph, sorted, roots, highest, placement);
}
