// Chooses the engine for a subgraph's shapes. The first engine is built for exactly the shapes in
// hand, which is fastest. Once shapes vary, an engine for ranges of them takes its place.
#include <string.h>

#include "providers/tensorrt/device.h"

// ---- Families

static void hash_values(Hash *key, const PartValues *values) {
    hash_word(key, (uint64_t)values->count);
    for (int at = 0; at < values->count; at++) {
        const PartValue *value = &values->items[at];
        hash_word(key, (uint64_t)value->value);
        hash_word(key, value->type);
        hash_word(key, (uint64_t)value->shape.rank);
    }
}

// The hash of all that a family's engines have in common.
static Hash family_key(const OnnxPart *part) {
    Hash key = {0};
    hash_word(&key, (uintptr_t)part->scope);
    hash_bytes(&key, (const void *)part->nodes.items, (size_t)part->nodes.count * sizeof(void *));
    hash_values(&key, &part->inputs);
    hash_values(&key, &part->outputs);
    hash_values(&key, &part->results); // a rank on the way may depend on a size, as Squeeze's does
    for (int at = 0; at < part->inputs.count; at++) {
        const PartValue *input = &part->inputs.items[at];
        hash_word(&key, input->data != NULL);
        if (input->data) {
            hash_bytes(&key, input->shape.dims, (size_t)input->shape.rank * sizeof(int64_t));
        }
        if (input->data && !input_holds_sizes(input)) {
            hash_bytes(&key, input->data, type_bytes(input->type, shape_count(&input->shape)));
        }
    }
    return key;
}

Status family_acquire(TensorrtDevice *device, const OnnxPart *part, Family **family) {
    Hash key = family_key(part);
    mutex_lock(&device->mutex);
    *family = table_find(&device->families, key);
    if (!*family) {
        Family *made = memory_zeroed(1, sizeof *made);
        if (made && table_put(&device->families, key, made)) {
            made->key = key;
            mutex_init(&made->running);
            *family = made;
        } else {
            memory_free(made);
        }
    }
    if (*family) {
        (*family)->programs++;
    }
    mutex_unlock(&device->mutex);
    return *family ? TENON_OK : fail_memory();
}

typedef struct Leaving {
    const Bridge *bridge;
    Runner *runner;
} Leaving;

static Status free_runner(void *user, void *queue) {
    (void)queue;
    const Leaving *leaving = user;
    leaving->bridge->runner_free(leaving->runner);
    return TENON_OK;
}

static void retire(TensorrtDevice *device, Family *family, Engine *engine, Engine *heir) {
    mutex_lock(&family->running);
    Leaving leaving = {device->bridge, engine->runner};
    engine->runner = NULL;
    engine->heir = heir;
    engine->is_retired = true;
    mutex_unlock(&family->running);
    if (leaving.runner) {
        device->interop->drain(device->base);
        device->interop->enter(device->base, free_runner, &leaving);
    }
}

void family_release(TensorrtDevice *device, Family *family) {
    mutex_lock(&device->mutex);
    bool is_last = --family->programs == 0;
    if (is_last) {
        table_remove(&device->families, family->key);
    }
    mutex_unlock(&device->mutex);
    if (is_last) {
        for (Engine *engine = family->engines; engine; engine = engine->next) {
            retire(device, family, engine, NULL);
        }
        mutex_destroy(&family->running);
        arena_free(&family->arena);
        memory_free(family);
    }
}

// ---- Ranges

static const Range *given_range(const TensorrtDevice *device, const PartValue *input) {
    for (int at = device->settings.ranges.count - 1; at >= 0; at--) {
        if (strcmp(device->settings.ranges.items[at].name, input->name) == 0) {
            return &device->settings.ranges.items[at].range;
        }
    }
    return NULL;
}

// Applies the settings to a range that was chosen from the sizes seen.
static Range as_given(const TensorrtDevice *device, const PartValue *input, const Range *seen,
                      const Range *chosen) {
    const Range *given = given_range(device, input);
    if (input->data && !input_holds_sizes(input)) {
        return range_of_input(input);
    }
    if (given && range_holds(given, seen)) {
        return *given;
    }
    return given && given->least.rank == seen->least.rank ? range_joined(given, chosen) : *chosen;
}

static Status choose_ranges(const TensorrtDevice *device, const Family *family,
                            const PartValues *inputs, Reach reach, Range *ranges) {
    TRY(reach == REACH_EXACT ? TENON_OK : ranges_choose(inputs, family->seen, reach, ranges));
    for (int at = 0; at < inputs->count; at++) {
        const PartValue *input = &inputs->items[at];
        ranges[at] = reach == REACH_EXACT
                         ? range_of_input(input)
                         : as_given(device, input, &family->seen[at].range, &ranges[at]);
    }
    return TENON_OK;
}

static Status note_seen(const TensorrtDevice *device, Family *family, const OnnxPart *part) {
    bool is_first = !family->seen;
    family->seen = is_first ? ARENA_NEW(&family->arena, Seen, part->inputs.count) : family->seen;
    if (!family->seen) {
        return fail_memory();
    }
    for (int at = 0; at < part->inputs.count; at++) {
        const PartValue *input = &part->inputs.items[at];
        const Range *given = given_range(device, input);
        Range now = range_of_input(input);
        Seen *seen = &family->seen[at];
        *seen = is_first ? (Seen){now, now.usual, now.usual}
                         : (Seen){range_joined(&seen->range, &now), seen->first, seen->range.usual};
        if (given && !range_holds(given, &now)) {
            log_message(TENON_LOG_WARNING, "\"%s\" is %s, which is outside its tensorrt.range",
                        input->name, shape_text(&now.usual).text);
        }
    }
    return TENON_OK;
}

// ---- Engines

static bool serves(const Engine *engine, const OnnxPart *part) {
    bool holds = !engine->is_retired;
    for (int at = 0; at < part->inputs.count && holds; at++) {
        Range now = range_of_input(&part->inputs.items[at]);
        holds = range_holds(&engine->ranges[at], &now);
    }
    return holds;
}

static bool covers(const Range *outer, const Range *inner, int count) {
    bool holds = true;
    for (int at = 0; at < count && holds; at++) {
        holds = range_holds(&outer[at], &inner[at]);
    }
    return holds;
}

// Where TensorRT takes no range, each shape has an engine, with its own copy of the weights.
static bool is_forsaken(const Engine *engine, int count) {
    bool is_exact = true;
    for (int at = 0; at < count; at++) {
        is_exact = is_exact && range_is_point(&engine->ranges[at]);
    }
    return is_exact && engine->programs == 0;
}

static Status build_widest(TensorrtDevice *device, Family *family, const OnnxPart *part,
                           Progress progress, Engine *engine) {
    int count = part->inputs.count;
    Range *narrower = ARENA_NEW(&family->arena, Range, count);
    Status status = narrower ? TENON_ERROR_UNSUPPORTED : fail_memory();
    bool is_exact = false;
    // A second size may be chance. One that has outgrown a range, step by step, will go on.
    Reach widest = family->engines && family->engines->next ? REACH_AHEAD : REACH_WIDENED;
    for (Reach reach = widest; status == TENON_ERROR_UNSUPPORTED && !is_exact; reach++) {
        TRY(choose_ranges(device, family, &part->inputs, reach, narrower));
        is_exact = true;
        for (int at = 0; at < count; at++) {
            is_exact = is_exact && range_is_point(&narrower[at]);
        }
        if (reach != widest && covers(narrower, engine->ranges, count)) {
            continue;
        }
        if (reach != widest) {
            log_message(TENON_LOG_WARNING,
                        "TensorRT refuses a range of shapes, so it is given %s: %s",
                        is_exact ? "one shape" : "a narrower one", tenon_last_error());
        }
        memcpy(engine->ranges, narrower, (size_t)count * sizeof *narrower);
        status = network_load(device, part, engine->ranges, is_exact, progress, &engine->runner);
    }
    return status;
}

Status family_engine(TensorrtDevice *device, Family *family, const OnnxPart *part,
                     Progress progress, Engine **engine) {
    TRY(note_seen(device, family, part));
    for (*engine = family->engines; *engine; *engine = (*engine)->next) {
        if (serves(*engine, part)) {
            (*engine)->programs++;
            return TENON_OK;
        }
    }
    Engine *made = ARENA_NEW(&family->arena, Engine, 1);
    Range *ranges = ARENA_NEW(&family->arena, Range, part->inputs.count);
    if (!made || !ranges) {
        return fail_memory();
    }
    made->ranges = ranges;
    TRY(build_widest(device, family, part, progress, made));
    for (Engine *old = family->engines; old; old = old->next) {
        bool is_covered = covers(made->ranges, old->ranges, part->inputs.count);
        if (!old->is_retired && (is_covered || is_forsaken(old, part->inputs.count))) {
            retire(device, family, old, is_covered ? made : NULL);
        }
    }
    made->programs = 1;
    made->next = family->engines;
    *engine = family->engines = made;
    return TENON_OK;
}
