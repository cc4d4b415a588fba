// Matches the caller's tensors to a model's inputs and outputs, and says what is wrong with them.
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "runtime/session.h"
#include "runtime/text_tensor.h"

enum { MOST_NAMES_SHOWN = 12 };

static Status fail_no_port(const Ports *ports, const char *kind, const char *name) {
    int count = ports->count;
    error_set("the model has no %s \"%s\"; its %ss are", kind, name, kind);
    for (int index = 0; index < count && index < MOST_NAMES_SHOWN; index++) {
        error_set("%s%s \"%s\"", tenon_last_error(), index ? "," : "", ports->items[index].name);
    }
    return fail(TENON_ERROR_ARGUMENT, "%s%s%s", tenon_last_error(), count ? "" : " none",
                count > MOST_NAMES_SHOWN ? " and more" : "");
}

// Callers mostly keep the model's order, so the search starts at their position.
static const Port *port_named(const Ports *ports, const char *name, size_t position) {
    for (int step = 0; step < ports->count; step++) {
        const Port *port = &ports->items[(position + (size_t)step) % (size_t)ports->count];
        if (strcmp(port->name, name) == 0) {
            return port;
        }
    }
    return NULL;
}

static Status find_port(const Ports *ports, const char *kind, const char *name, size_t position,
                        int *port) {
    int count = ports->count;
    if (!name) {
        *port = (int)position;
        return position < (size_t)count ? TENON_OK
                                        : fail(TENON_ERROR_ARGUMENT, "the model has only %d %s%s",
                                               count, kind, count == 1 ? "" : "s");
    }
    const Port *named = port_named(ports, name, position);
    *port = named ? (int)(named - ports->items) : 0;
    return named ? TENON_OK : fail_no_port(ports, kind, name);
}

static Status find_input(const Model *model, const char *name, size_t position, const Port **port) {
    int at = 0;
    *port = name ? port_named(&model->inputs, name, position) : NULL;
    *port = name && !*port ? port_named(&model->overridable, name, position) : *port;
    if (!*port) {
        TRY(find_port(&model->inputs, "input", name, position, &at));
        *port = &model->inputs.items[at];
    }
    return TENON_OK;
}

// As in ONNX Runtime, a list of one element may stand for a scalar.
static bool has_shape(const OnnxType *type, const Shape *shape) {
    bool fits = type->shape.rank < 0 || type->shape.rank == shape->rank ||
                (type->shape.rank == 0 && shape_equal(shape, &SHAPE(1)));
    for (int axis = 0; axis < type->shape.rank && fits; axis++) {
        fits = type->shape.dims[axis] < 0 || type->shape.dims[axis] == shape->dims[axis];
    }
    return fits;
}

static Status fail_shape(const Port *port, const Shape *shape) {
    const OnnxType *type = &port->type;
    Text expected = {0};
    for (int axis = 0; axis < type->shape.rank; axis++) {
        text_print(&expected, "%s", axis ? "," : "");
        if (type->shape.dims[axis] >= 0) {
            text_print(&expected, "%" PRId64, type->shape.dims[axis]);
        } else {
            text_print(&expected, "%s", *type->dim_names[axis] ? type->dim_names[axis] : "?");
        }
    }
    error_set("input \"%s\" has shape %s, but the model expects [%s]", port->name,
              shape_text(shape).text, text_string(&expected));
    text_free(&expected);
    return TENON_ERROR_ARGUMENT;
}

static Status check_tensor(const Port *port, const Tensor *tensor, bool allows_shapes) {
    if (!tensor ||
        (!tensor->memory && !tensor->strings && !allows_shapes && tensor_bytes(tensor) > 0)) {
        return fail(TENON_ERROR_ARGUMENT, "input \"%s\" has no data", port->name);
    }
    TRY(tensor_check_own(tensor));
    if (port->type.type != TENON_UNDEFINED && port->type.type != tensor->type) {
        return fail(TENON_ERROR_ARGUMENT, "input \"%s\" has type %s, but the model expects %s",
                    port->name, type_name(tensor->type), type_name(port->type.type));
    }
    return has_shape(&port->type, &tensor->shape) ? TENON_OK : fail_shape(port, &tensor->shape);
}

static Status check_map(const Port *port, const Tensor *map) {
    const OnnxType *type = &port->type;
    if (map->keys->type != type->key_type || (type->type && type->type != map->type)) {
        return fail(TENON_ERROR_ARGUMENT,
                    "input \"%s\" maps %s to %s, but the model expects %s to %s", port->name,
                    type_name(map->keys->type), type_name(map->type), type_name(type->key_type),
                    type_name(type->type));
    }
    TRY(tensor_check_own(map->keys));
    return tensor_check_own(map->values);
}

static Status check_input(const Port *port, const Tensor *tensor, bool allows_shapes) {
    static const char *const kinds[] = {
        [TENON_TENSOR] = "tensor", [TENON_SEQUENCE] = "sequence", [TENON_MAP] = "map"};
    tenon_kind item_kind = port->type.key_type ? TENON_MAP : TENON_TENSOR;
    tenon_kind expected = port->type.is_sequence ? TENON_SEQUENCE : item_kind;
    if (tensor && tensor->kind != expected) {
        return tensor->kind == TENON_NOTHING && port->type.is_optional
                   ? TENON_OK
                   : fail(TENON_ERROR_ARGUMENT, "input \"%s\" must be a %s", port->name,
                          kinds[expected]);
    }
    if (!tensor || expected == TENON_TENSOR) {
        return check_tensor(port, tensor, allows_shapes);
    }
    if (expected == TENON_MAP) {
        return check_map(port, tensor);
    }
    Port item = {
        port->name, port->value, {.key_type = port->type.key_type, .type = port->type.type}};
    item.type.shape.rank = -1; // models declare the shapes of items loosely
    for (int index = 0; index < tensor->items.count; index++) {
        TRY(check_input(&item, tensor->items.items[index], allows_shapes));
    }
    return TENON_OK;
}

static bool describe_tensor(const void *values, int value, int item, TensorInfo *info) {
    const Tensor *tensor = ((Tensor *const *)values)[value];
    if (tensor) {
        *info = tensor_info(item ? tensor->items.items[item - 1] : tensor);
    }
    return tensor != NULL;
}

static Status note_override(const Session *session, const Port *port, Position *start) {
    if (compiler_delegates(&session->compiler)) {
        return fail(TENON_ERROR_UNSUPPORTED,
                    "initializer \"%s\" cannot be overridden on provider %s", port->name,
                    session->contexts.delegate->provider->name);
    }
    Hash hash = {0};
    hash_word(&hash, (uint64_t)port->value);
    start->overrides += hash.low; // a sum, since the order of the inputs is free
    return TENON_OK;
}

Status bind_inputs(const Session *session, const tenon_binding *inputs, size_t count,
                   bool allows_shapes, Tensor **values, StringTable *strings, Position *start) {
    *start = (Position){.describe = describe_tensor, .values = (const void *)values};
    strings->base = &session->model.onnx.strings;
    strings->limit = session->budget.run_bytes;
    if (count && !inputs) {
        return fail(TENON_ERROR_ARGUMENT, "the array of inputs is null");
    }
    for (size_t index = 0; index < count; index++) {
        const Port *port = NULL;
        TRY(find_input(&session->model, inputs[index].name, index, &port));
        TRY(check_input(port, inputs[index].tensor, allows_shapes));
        if (values[port->value]) {
            return fail(TENON_ERROR_ARGUMENT, "input \"%s\" is given twice", port->name);
        }
        if (session->model.flat.values.items[port->value].initializer) {
            TRY(note_override(session, port, start));
        }
        TRY(text_tensor_numbered(strings, inputs[index].tensor, &values[port->value]));
    }
    for (int index = 0; index < session->model.inputs.count; index++) {
        const Port *port = &session->model.inputs.items[index];
        if (!values[port->value]) {
            TRY(port->type.is_optional
                    ? tensor_container(TENON_NOTHING, TENON_UNDEFINED, &values[port->value])
                    : fail(TENON_ERROR_ARGUMENT, "input \"%s\" is missing", port->name));
        }
    }
    return TENON_OK;
}

Status bind_draws(Session *session, bool is_fresh, Tensor **values) {
    if (session->model.flat.draws == NO_VALUE) {
        return TENON_OK;
    }
    Tensor **slot = &values[session->model.flat.draws];
    tensor_release(*slot);
    uint32_t draw = atomic_fetch_add(&session->executor.draws, is_fresh);
    Hash given = {.low = session->model.flat.seed};
    hash_word(&given, draw);
    uint64_t seed = is_fresh && !session->model.flat.seed ? random_seed() : given.low;
    uint32_t words[] = {draw, (uint32_t)seed, (uint32_t)(seed >> 32U)};
    TRY(tensor_new(NULL, TENON_UINT32, &SHAPE(COUNT_OF(words)), slot));
    memcpy((*slot)->memory, words, sizeof words);
    return TENON_OK;
}

Status bind_output(const Session *session, const tenon_binding *outputs, size_t index, int *port) {
    return find_port(&session->model.outputs, "output", outputs ? outputs[index].name : NULL, index,
                     port);
}

void values_release(const Session *session, Tensor **values) {
    for (int value = 0; values && value < session->model.flat.values.count; value++) {
        if (values[value]) {
            tensor_release(values[value]);
        }
    }
}
