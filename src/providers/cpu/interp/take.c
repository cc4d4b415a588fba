// The two steps of a take. The usual forms go to SIMD loops, and the rest element by element.
#include "providers/cpu/interp/take.h"

#include <math.h>
#include <string.h>

bool has_narrow_offsets(const Expression *expression) {
    double reaches[MAX_STEPS];
    for (int at = 0; at < expression->step_count; at++) {
        const Step *step = &expression->steps[at];
        if (step->kind != STEP_OFFSET) {
            continue;
        }
        reaches[at] = (double)step->extent * fmax(fabs((double)step->stride), 1) +
                      (step->arguments[1] == NO_STEP ? 0 : reaches[step->arguments[1]]);
        // The other half is for a take's own steps from lane to lane.
        if (reaches[at] > 0.5 * INT32_MAX) {
            return false;
        }
    }
    return true;
}

ALWAYS_INLINE int64_t position_at(Positions positions, int64_t row, int64_t column) {
    const void *at = plane_from(positions.plane, row, column, positions.size).data;
    return positions.size == sizeof(int64_t) ? *(const int64_t *)at : *(const int32_t *)at;
}

// ---- From indices to offsets

static int64_t counted_index(const Step *step, int64_t index) {
    return step->counts_back && index < 0 ? index + step->extent : index;
}

static bool find_wide_offsets(const Step *step, Plane out, Positions indices, Plane base,
                              Extent extent) {
    bool is_inside = true;
    for (int64_t row = 0; row < extent.rows; row++) {
        for (int64_t column = 0; column < extent.columns; column++) {
            int64_t at = counted_index(step, position_at(indices, row, column));
            int64_t clamped = min_i64(max_i64(at, 0), step->extent - 1);
            is_inside &= clamped == at;
            ((int64_t *)out.data)[row * out.row_stride + column] =
                clamped * step->stride + position_at((Positions){base, sizeof at}, row, column);
        }
    }
    return is_inside;
}

static bool find_narrow_offsets(const Taking *taking, const Step *step, Plane out,
                                Positions indices, Plane base) {
    Mapping mapping = {.out = out, .in = {indices.plane, base}, .extent = taking->extent};
    if (indices.size == sizeof(int64_t)) {
        mapping.in[0] = dense_plane(taking->spare, taking->extent.columns);
        mapping_run(
            taking->isa->narrow_indices,
            &(Mapping){.out = mapping.in[0], .in = {indices.plane}, .extent = taking->extent});
    }
    mapping_flatten(&mapping);
    return taking->isa->find_offsets(
        &mapping, (IndexedAxis){(int32_t)step->extent, (int32_t)step->stride, step->counts_back});
}

static int64_t first_bad_index(const Step *step, Positions indices, Extent extent) {
    for (int64_t at = 0;; at++) {
        int64_t index = position_at(indices, at / extent.columns, at % extent.columns);
        if (counted_index(step, index) < 0 || counted_index(step, index) >= step->extent) {
            return index;
        }
    }
}

bool offsets_find(const Taking *taking, const Step *step, Positions out, Positions indices,
                  Plane base, int64_t *bad_index) {
    bool is_inside = out.size == sizeof(int64_t)
                         ? find_wide_offsets(step, out.plane, indices, base, taking->extent)
                         : find_narrow_offsets(taking, step, out.plane, indices, base);
    if (is_inside || !step->error_code) {
        return true;
    }
    *bad_index = first_bad_index(step, indices, taking->extent);
    return false;
}

// ---- From offsets to elements

ALWAYS_INLINE void take_bits(int64_t size, Plane out, Plane in, Positions offsets, Plane shifts,
                             Extent extent) {
    for (int64_t row = 0; row < extent.rows; row++) {
        int64_t shift = position_at((Positions){shifts, offsets.size}, row, 0);
        for (int64_t column = 0; column < extent.columns; column++) {
            const void *origin = plane_from(in, row, column, size).data;
            memcpy(element_at(out.data, row * out.row_stride + column, size),
                   element_at(origin, shift + position_at(offsets, row, column), size),
                   (size_t)size);
        }
    }
}

static void take_each(const Taking *taking, Plane out, Elements in, Positions offsets,
                      Plane shifts) {
    enum { SHORT_ROW = 4, FAR_STRIDE = INT32_MAX / 64 };
    Extent extent = taking->extent;
    Plane from = elements_plane(&in);
    int bits = type_bits(in.type);
    Elements stored = {in.type, taking->spare, 0, extent.columns, 1};
    if (bits == 32 && offsets.size == sizeof(int32_t) && offsets.plane.column_stride == 1 &&
        extent.columns >= SHORT_ROW && max_i64(in.column_stride, -in.column_stride) < FAR_STRIDE) {
        taking->isa->take_words(
            &(Mapping){.out = out, .in = {from, offsets.plane, shifts}, .extent = extent});
    } else if (bits == 64) {
        take_bits(8, out, from, offsets, shifts, extent);
    } else if (bits == 32 && offsets.size == sizeof(int32_t)) {
        take_bits(4, out, from, (Positions){offsets.plane, sizeof(int32_t)}, shifts, extent);
    } else if (bits == 32) {
        take_bits(4, out, from, offsets, shifts, extent);
    } else {
        if (bits == 16) {
            take_bits(2, elements_plane(&stored), from, offsets, shifts, extent);
        } else {
            take_bits(1, elements_plane(&stored), from, offsets, shifts, extent);
        }
        plane_load(taking->isa, out, &stored, extent);
    }
}

// Pieces that share an offset are plain loads, unless they are small or run down the columns.
void offsets_take(const Taking *taking, Plane out, Elements in, Positions offsets, Plane shifts) {
    enum { WORTH_A_LOAD = 8 };
    Extent extent = taking->extent;
    Extent piece = {offsets.plane.row_stride || shifts.row_stride ? 1 : extent.rows,
                    offsets.plane.column_stride ? 1 : extent.columns};
    bool is_down = piece.columns == 1 && extent.columns >= WORTH_A_LOAD;
    if ((piece.rows * piece.columns < WORTH_A_LOAD || is_down) && type_bits(in.type) >= 8) {
        take_each(taking, out, in, offsets, shifts);
        return;
    }
    if (type_bits(in.type) == 32 && offsets.size == sizeof(int32_t) && in.column_stride == 1 &&
        offsets.plane.column_stride == 0) {
        taking->isa->take_word_rows(&(Mapping){
            .out = out, .in = {elements_plane(&in), offsets.plane, shifts}, .extent = extent});
        return;
    }
    int64_t size = class_size(type_class(in.type));
    for (int64_t row = 0; row < extent.rows; row += piece.rows) {
        int64_t shift = position_at((Positions){shifts, offsets.size}, row, 0);
        for (int64_t column = 0; column < extent.columns; column += piece.columns) {
            Elements part = in;
            part.offset += row * in.row_stride + column * in.column_stride + shift +
                           position_at(offsets, row, column);
            plane_load(taking->isa, plane_from(out, row, column, size), &part, piece);
        }
    }
}
