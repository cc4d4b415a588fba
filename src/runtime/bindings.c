// Matches the caller's tensors to a model's inputs and outputs, and says what is wrong with them.
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "runtime/session.h"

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

static Status find_port(const Ports *ports, const char *kind, const char *name, size_t position,
                        int *port) {
    int count = ports->count;
    if (!name) {
        *port = (int)position;
        return position < (size_t)count ? TENON_OK
                                        : fail(TENON_ERROR_ARGUMENT, "the model has only %d %s%s",
                                               count, kind, count == 1 ? "" : "s");
    }
    // Callers mostly keep the model's order, so the search starts at their position.
    for (int step = 0; step < count; step++) {
        *port = (int)((position + (size_t)step) % (size_t)count);
        if (strcmp(ports->items[*port].name, name) == 0) {
            return TENON_OK;
        }
    }
    return fail_no_port(ports, kind, name);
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
    if (!tensor || (!tensor->memory && !allows_shapes && tensor_bytes(tensor) > 0)) {
        return fail(TENON_ERROR_ARGUMENT, "input \"%s\" has no data", port->name);
    }
    TRY(tensor_check_own(tensor));
    if (port->type.type != TENON_UNDEFINED && port->type.type != tensor->type) {
        return fail(TENON_ERROR_ARGUMENT, "input \"%s\" has type %s, but the model expects %s",
                    port->name, type_name(tensor->type), type_name(port->type.type));
    }
    return has_shape(&port->type, &tensor->shape) ? TENON_OK : fail_shape(port, &tensor->shape);
}

static Status check_input(const Port *port, const Tensor *tensor, bool allows_shapes) {
    tenon_kind expected = port->type.is_sequence ? TENON_SEQUENCE : TENON_TENSOR;
    if (tensor && tensor->kind != expected) {
        return tensor->kind == TENON_NOTHING && port->type.is_optional
                   ? TENON_OK
                   : fail(TENON_ERROR_ARGUMENT, "input \"%s\" must be a %s", port->name,
                          port->type.is_sequence ? "sequence" : "tensor");
    }
    if (!tensor || !port->type.is_sequence) {
        return check_tensor(port, tensor, allows_shapes);
    }
    Port any_shape = *port; // models declare the shapes of items loosely
    any_shape.type.shape.rank = -1;
    for (int index = 0; index < tensor->items.count; index++) {
        TRY(check_tensor(&any_shape, tensor->items.items[index], allows_shapes));
    }
    return TENON_OK;
}

Status bind_inputs(const Session *session, const tenon_binding *inputs, size_t count,
                   bool allows_shapes, Tensor **values) {
    if (count && !inputs) {
        return fail(TENON_ERROR_ARGUMENT, "the array of inputs is null");
    }
    for (size_t index = 0; index < count; index++) {
        int at = 0;
        TRY(find_port(&session->model.inputs, "input", inputs[index].name, index, &at));
        const Port *port = &session->model.inputs.items[at];
        TRY(check_input(port, inputs[index].tensor, allows_shapes));
        if (values[port->value]) {
            return fail(TENON_ERROR_ARGUMENT, "input \"%s\" is given twice", port->name);
        }
        values[port->value] = tensor_retained(inputs[index].tensor);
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
    uint64_t seed = is_fresh ? random_seed() : 0;
    uint32_t words[] = {atomic_fetch_add(&session->executor.draws, is_fresh), (uint32_t)seed,
                        (uint32_t)(seed >> 32U)};
    TRY(tensor_new(NULL, TENON_UINT32, &SHAPE(COUNT_OF(words)), slot));
    memcpy((*slot)->memory, words, sizeof words);
    return TENON_OK;
}

Status bind_output(const Session *session, const tenon_binding *outputs, size_t index, int *port) {
    return find_port(&session->model.outputs, "output", outputs ? outputs[index].name : NULL, index,
                     port);
}

static bool describe_tensor(const void *values, int value, int item, TensorInfo *info) {
    const Tensor *tensor = ((Tensor *const *)values)[value];
    if (tensor) {
        *info = tensor_info(item ? tensor->items.items[item - 1] : tensor);
    }
    return tensor != NULL;
}

Position position_over(Tensor *const *values) {
    return (Position){.describe = describe_tensor, .values = (const void *)values};
}

void values_release(const Session *session, Tensor **values) {
    for (int value = 0; values && value < session->model.flat.values.count; value++) {
        if (values[value]) {
            tensor_release(values[value]);
        }
    }
}
