// Shapes of up to MAX_LOGICAL_RANK axes.
#include "onnx/logical_shape.h"

#include <stdio.h>
#include <string.h>

// Of the axes from `first` on, as many as a Shape holds.
static Shape part_from(const LogicalShape *shape, int first) {
    int left = shape->rank > first ? shape->rank - first : 0;
    Shape part = {.rank = left < MAX_RANK ? left : MAX_RANK};
    memcpy(part.dims, shape->dims + first, (size_t)part.rank * sizeof(int64_t));
    return part;
}

bool logical_is_valid(const LogicalShape *shape) {
    Shape so_far = SHAPE(1, 1);
    for (int axis = 0; axis < shape->rank; axis++) {
        so_far.dims[1] = shape->dims[axis];
        if (!shape_is_valid(&so_far)) {
            return false;
        }
        so_far.dims[0] *= so_far.dims[1] ? so_far.dims[1] : 1;
    }
    return true;
}

int64_t logical_product(const LogicalShape *shape, int from, int to) {
    int64_t product = 1;
    while (from < to) {
        product *= shape->dims[from++];
    }
    return product;
}

Shape stored_form(const LogicalShape *shape) {
    return shape->rank <= MAX_RANK ? part_from(shape, 0)
                                   : SHAPE(logical_product(shape, 0, shape->rank));
}

LogicalText logical_text(const LogicalShape *shape) {
    Shape front = part_from(shape, 0);
    Shape back = part_from(shape, MAX_RANK);
    ShapeText first = shape_text(&front);
    LogicalText result;
    (void)snprintf(result.text, sizeof result.text, "%.*s%s%s", (int)strlen(first.text) - 1,
                   first.text, back.rank ? "," : "", shape_text(&back).text + 1);
    return result;
}
