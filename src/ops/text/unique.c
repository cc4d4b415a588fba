// Unique on strings, which are sorted by their bytes.
#include <stdlib.h>

#include "ops/table.h"
#include "ops/text/strings.h"

typedef struct UniqueOptions {
    bool has_axis;
    int64_t axis;
    bool is_sorted;
} UniqueOptions;

// The input as [outer, length, inner]. Its slices along the middle axis are compared.
typedef struct Slices {
    const StringTable *strings;
    const int32_t *data;
    int64_t outer;
    int64_t length;
    int64_t inner;
} Slices;

typedef struct Slice {
    const Slices *all;
    int64_t index;
} Slice;

// A run of equal slices in the sorted list. Its first is the earliest in the input.
typedef struct Group {
    const Slice *first;
    int64_t count;
} Group;

const void *prepare_unique_text(Op *op, const Load *load) {
    UniqueOptions *options = load_allocate(op, load, 1, sizeof *options);
    if (options) {
        *options = (UniqueOptions){has_attr(op, "axis"), attr_int(op, "axis", 0),
                                   attr_flag(op, "sorted", true)};
    }
    return options;
}

static int32_t element_of(const Slice *slice, int64_t at) {
    const Slices *all = slice->all;
    return all
        ->data[(((at / all->inner * all->length) + slice->index) * all->inner) + (at % all->inner)];
}

static int compare_texts(const Slice *a, const Slice *b) {
    const Slices *all = a->all;
    for (int64_t at = 0; at < all->outer * all->inner; at++) {
        if (element_of(a, at) != element_of(b, at)) {
            return string_compare(string_table_get(all->strings, element_of(a, at)),
                                  string_table_get(all->strings, element_of(b, at)));
        }
    }
    return 0;
}

static int compare_places(const Slice *a, const Slice *b) {
    return (a->index > b->index) - (a->index < b->index);
}

static int compare_slices(const void *a, const void *b) {
    int order = compare_texts(a, b);
    return order ? order : compare_places(a, b);
}

static int compare_groups(const void *a, const void *b) {
    return compare_places(((const Group *)a)->first, ((const Group *)b)->first);
}

// Returns their number.
static int64_t find_groups(const Slices *all, Slice *sorted, Group *groups) {
    for (int64_t at = 0; at < all->length; at++) {
        sorted[at] = (Slice){all, at};
    }
    qsort(sorted, (size_t)all->length, sizeof *sorted, compare_slices);
    int64_t count = 0;
    for (int64_t at = 0; at < all->length; at++) {
        if (at == 0 || compare_texts(&sorted[at - 1], &sorted[at]) != 0) {
            groups[count++].first = &sorted[at];
        }
        groups[count - 1].count++;
    }
    return count;
}

static Status output_groups(HostOp *op, const Slices *all, const Group *groups, Shape shape,
                            int axis) {
    enum { Y, INDICES, INVERSE, COUNTS, OUTPUTS };
    int64_t count = shape.dims[axis];
    void *outputs[OUTPUTS] = {0};
    TRY(op->output(op, Y, TENON_STRING, shape, &outputs[Y]));
    for (int index = INDICES; index < OUTPUTS; index++) {
        Shape list = SHAPE(index == INVERSE ? all->length : count);
        TRY(op->output(op, index, TENON_INT64, list, &outputs[index]));
    }
    for (int64_t at = 0; at < count; at++) {
        ((int64_t *)outputs[INDICES])[at] = groups[at].first->index;
        ((int64_t *)outputs[COUNTS])[at] = groups[at].count;
        for (int64_t member = 0; member < groups[at].count; member++) {
            ((int64_t *)outputs[INVERSE])[groups[at].first[member].index] = at;
        }
    }
    int32_t *y = outputs[Y];
    for (int64_t outer = 0; shape_count(&shape) > 0 && outer < all->outer; outer++) {
        for (int64_t group = 0; group < count; group++) {
            for (int64_t inner = 0; inner < all->inner; inner++) {
                *y++ = element_of(groups[group].first, (outer * all->inner) + inner);
            }
        }
    }
    return TENON_OK;
}

Status compute_unique_text(HostOp *op) {
    const UniqueOptions *options = op->prepared;
    const HostTensor *x = &op->inputs[0];
    TRY(expect_strings(x, "X"));
    Shape shape = options->has_axis ? x->shape : SHAPE(shape_count(&x->shape));
    if (options->axis < -shape.rank || options->axis >= shape.rank) {
        return fail(TENON_ERROR_MODEL, "axis %" PRId64 " is out of range for %s", options->axis,
                    shape_text(&shape).text);
    }
    int axis = (int)(options->axis + shape.rank) % shape.rank;
    Slices all = {op->strings, x->data, shape_product(&shape, 0, axis), shape.dims[axis],
                  shape_product(&shape, axis + 1, shape.rank)};
    TRY(expect_room(op, (uint64_t)all.length * (sizeof(Slice) + sizeof(Group))));
    if (all.length > INT32_MAX) { // an empty tensor can have that many
        return fail(TENON_ERROR_UNSUPPORTED, "X has more than %d slices", INT32_MAX);
    }
    Slice *sorted = ARENA_NEW(op->scratch, Slice, all.length);
    Group *groups = ARENA_NEW(op->scratch, Group, all.length);
    if (!sorted || !groups) {
        return fail_memory();
    }
    shape.dims[axis] = find_groups(&all, sorted, groups);
    if (!options->is_sorted) {
        qsort(groups, (size_t)shape.dims[axis], sizeof *groups, compare_groups);
    }
    return output_groups(op, &all, groups, shape, axis);
}
