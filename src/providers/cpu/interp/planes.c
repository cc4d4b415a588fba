// Work on 2-D blocks: moving them between tensors and their class, and arithmetic on them.
#include "providers/cpu/interp/planes.h"

#include <string.h>

enum { VEC4 = 4, SHORT_ROW = 8, LONG_ROW_BYTES = 1024, STAGED_ELEMENTS = 1024 };

Number number_from_scalar(Class class, Scalar value) {
    if (class == CLASS_F32) {
        return (Number){.f32 = (float)value.real};
    }
    if (class == CLASS_F64) {
        return (Number){.f64 = value.real};
    }
    return class_size(class) == 4 ? (Number){.u32 = (uint32_t)value.integer}
                                  : (Number){.u64 = (uint64_t)value.integer};
}

static Scalar number_to_scalar(Class class, Number number) {
    if (class == CLASS_F32) {
        return (Scalar){.real = number.f32};
    }
    return (Scalar){.integer = class == CLASS_I32 ? (int64_t)(int32_t)number.u32 : number.u32};
}

// ---- Arithmetic

MapLoop map_loop(const Isa *isa, MapFunction function, Class class) {
    MapLoop loop = isa->maps[class][function];
    return loop ? loop : plain_loops(class)->map;
}

MapLoop cast_loop(const Isa *isa, Class from, Class to) {
    MapLoop loop = isa->casts[from][to];
    return loop ? loop : plain_loops(to)->cast;
}

void mapping_flatten(Mapping *mapping) {
    int64_t columns = mapping->extent.columns;
    bool is_flat = mapping->out.row_stride == columns;
    for (int i = 0; i < COUNT_OF(mapping->in); i++) {
        const Plane *in = &mapping->in[i];
        is_flat &= in->row_stride == in->column_stride * columns ||
                   (columns == 1 && in->row_stride == 0) || (columns == 1 && in->row_stride == 1);
    }
    if (is_flat && mapping->extent.rows > 1) {
        for (int i = 0; i < COUNT_OF(mapping->in); i++) {
            mapping->in[i].column_stride = mapping->in[i].row_stride != 0;
        }
        mapping->extent = (Extent){1, mapping->extent.rows * columns};
    }
}

void mapping_run(MapLoop loop, Mapping *mapping) {
    mapping_flatten(mapping);
    loop(mapping);
}

void plane_apply(const Isa *isa, MapFunction function, Class class, Plane out, Plane a, Plane b,
                 Extent extent) {
    Mapping mapping = {.out = out, .in = {a, b}, .extent = extent, .function = function};
    mapping_run(map_loop(isa, function, class), &mapping);
}

MapFunction reduction_function(Reduction reduction) {
    static const MapFunction functions[REDUCE_LAST + 1] = {[REDUCE_SUM] = MAP_ADD,
                                                           [REDUCE_PRODUCT] = MAP_MUL,
                                                           [REDUCE_MIN] = MAP_MIN,
                                                           [REDUCE_MAX] = MAP_MAX};
    return functions[reduction];
}

static void run_unary(MapLoop loop, Plane out, Plane in, Extent extent) {
    mapping_run(loop, &(Mapping){.out = out, .in = {in}, .extent = extent});
}

// ---- Moving bits

static Plane turned(Plane plane) {
    return (Plane){plane.data, plane.column_stride, plane.row_stride};
}

ALWAYS_INLINE void move_each(int64_t size, Plane out, Plane in, Extent extent) {
    for (int64_t row = 0; row < extent.rows; row++) {
        char *to = element_at(out.data, row * out.row_stride, size);
        const char *from = element_at(in.data, row * in.row_stride, size);
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < extent.columns; i++) {
            memcpy(to + i * out.column_stride * size, from + i * in.column_stride * size,
                   (size_t)size);
        }
    }
}

static void move_strided(int64_t size, Plane out, Plane in, Extent extent) {
    if (size == 1) {
        move_each(1, out, in, extent);
    } else if (size == 2) {
        move_each(2, out, in, extent);
    } else if (size == 4) {
        move_each(4, out, in, extent);
    } else {
        move_each(8, out, in, extent);
    }
}

static void move_rows(int64_t size, Plane out, Plane in, Extent extent) {
    for (int64_t row = 0; row < extent.rows; row++) {
        memmove(plane_from(out, row, 0, size).data, plane_from(in, row, 0, size).data,
                (size_t)(extent.columns * size));
    }
}

// Whether a few planes of words become the channels of pixels.
static bool interleaves(const Isa *isa, Plane out, Plane in, Extent extent) {
    return out.column_stride == 1 && out.row_stride == extent.columns && in.row_stride == 1 &&
           extent.columns > 1 && extent.columns <= WIDEST_SPACING && extent.rows >= isa->lanes;
}

// Whether each row is two neighbours, which can move as one element of twice the size.
static bool has_pairs(Plane plane, Extent extent) {
    return HAS_RARE_PATHS && extent.columns == 2 && plane.column_stride == 1 &&
           plane.row_stride % 2 == 0;
}

void plane_move(const Isa *isa, int64_t size, Plane out, Plane in, Extent extent) {
    if (out.row_stride == out.column_stride * extent.columns &&
        in.row_stride == in.column_stride * extent.columns) {
        extent = (Extent){1, extent.rows * extent.columns};
    }
    if (size == sizeof(uint32_t) && has_pairs(out, extent) && has_pairs(in, extent)) {
        move_strided(2 * size, (Plane){out.data, 0, out.row_stride / 2},
                     (Plane){in.data, 0, in.row_stride / 2}, (Extent){1, extent.rows});
        return;
    }
    if (size == sizeof(uint32_t) && interleaves(isa, out, in, extent)) {
        isa->interleave_words(&(Mapping){.out = out, .in = {in}, .extent = extent});
        return;
    }
    bool is_narrow = extent.columns < VEC4 && extent.rows > extent.columns;
    if (is_narrow || (out.column_stride != 1 && out.row_stride == 1 && extent.rows >= VEC4)) {
        out = turned(out);
        in = turned(in);
        extent = (Extent){extent.columns, extent.rows};
    }
    bool are_words = size == sizeof(uint32_t) && out.column_stride == 1;
    int64_t side = min_i64(extent.rows, extent.columns);
    bool are_rows = out.column_stride == 1 && in.column_stride == 1;
    if (are_rows && extent.columns >= (are_words ? LONG_ROW_BYTES / size : SHORT_ROW)) {
        move_rows(size, out, in, extent);
    } else if (are_words && (are_rows || in.column_stride == 0)) {
        run_unary(isa->copy_words, out, in, extent);
    } else if (are_words && in.row_stride == 1 && side >= VEC4) {
        (side < isa->lanes ? &isa_baseline : isa)
            ->transpose_words(&(Mapping){.out = out, .in = {in}, .extent = extent});
    } else if (are_words && in.column_stride > 1 && in.column_stride <= WIDEST_SPACING &&
               extent.columns >= SHORT_ROW) {
        isa->copy_spaced_words(&(Mapping){.out = out, .in = {in}, .extent = extent});
    } else if (size <= (HAS_RARE_PATHS ? 2 : 1) && out.column_stride == 1 && in.row_stride == 1 &&
               side >= BYTE_SQUARE) {
        isa->transpose_narrow[size - 1](&(Mapping){.out = out, .in = {in}, .extent = extent});
    } else {
        move_strided(size, out, in, extent);
    }
}

// ---- Converting

// A converter wants long rows of neighbours, so other blocks pass through dense pieces.
static void convert(const Isa *isa, MapLoop loop, Plane out, int64_t out_size, Plane in,
                    int64_t in_size, Extent extent) {
    if (out.column_stride == 1 && in.column_stride == 1 && extent.columns >= SHORT_ROW) {
        run_unary(loop, out, in, extent);
        return;
    }
    uint32_t before[STAGED_ELEMENTS];
    uint32_t after[STAGED_ELEMENTS];
    int64_t width = min_i64(extent.columns, STAGED_ELEMENTS);
    int64_t height = STAGED_ELEMENTS / width;
    for (int64_t row = 0; row < extent.rows; row += height) {
        for (int64_t column = 0; column < extent.columns; column += width) {
            Extent piece = {min_i64(height, extent.rows - row),
                            min_i64(width, extent.columns - column)};
            Plane source = dense_plane(before, piece.columns);
            Plane result = dense_plane(after, piece.columns);
            plane_move(isa, in_size, source, plane_from(in, row, column, in_size), piece);
            run_unary(loop, result, source, piece);
            plane_move(isa, out_size, plane_from(out, row, column, out_size), result, piece);
        }
    }
}

static int64_t index_of(const Elements *elements, int64_t row, int64_t column) {
    return elements->offset + row * elements->row_stride + column * elements->column_stride;
}

void plane_load(const Isa *isa, Plane out, const Elements *in, Extent extent) {
    const TypeInfo *info = type_info(in->type);
    int64_t size = class_size(info->computes_in);
    if (info->bits == size * 8) {
        plane_move(isa, size, out, elements_plane(in), extent);
    } else if ((int)in->type < CONVERTED_TYPES) {
        convert(isa, isa->loads[in->type], out, size, elements_plane(in), info->bits / 8, extent);
    } else {
        for (int64_t row = 0; row < extent.rows; row++) {
            for (int64_t column = 0; column < extent.columns; column++) {
                Scalar value = scalar_load(in->type, in->data, index_of(in, row, column));
                Number number = number_from_scalar(info->computes_in, value);
                memcpy(plane_from(out, row, column, size).data, &number, sizeof number.u32);
            }
        }
    }
}

void plane_store(const Isa *isa, const Elements *out, Plane in, Extent extent) {
    const TypeInfo *info = type_info(out->type);
    int64_t size = class_size(info->computes_in);
    if (info->bits == size * 8) {
        plane_move(isa, size, elements_plane(out), in, extent);
    } else if ((int)out->type < CONVERTED_TYPES) {
        convert(isa, isa->stores[out->type], elements_plane(out), info->bits / 8, in, size, extent);
    } else {
        for (int64_t row = 0; row < extent.rows; row++) {
            for (int64_t column = 0; column < extent.columns; column++) {
                Number number = {0};
                memcpy(&number, plane_from(in, row, column, size).data, sizeof number.u32);
                scalar_store(out->type, out->data, index_of(out, row, column),
                             number_to_scalar(info->computes_in, number));
            }
        }
    }
}
