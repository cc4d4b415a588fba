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
    int64_t count = 1;
    bool is = true;
    for (int axis = 0; axis < shape->rank && is; axis++) {
        int64_t size = shape->dims[axis];
        is = size >= 0 && !__builtin_mul_overflow(count, size ? size : 1, &count) &&
             count <= MAX_ELEMENTS;
    }
    return is;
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
