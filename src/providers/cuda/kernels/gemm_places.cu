// What both GEMMs share: where an element of the left matrix lies, and how results are stored.

struct Place {
    u32 row; // this and the next two are for left_beside
    u32 k;
    u32 offset;
    bool is_inside; // else it is a window's padding
};

INLINE Place left_place(u32 batch, u32 row, u32 k) const {
    bool is_inside = true;
    u32 offset = 0;
    #if RANK
    u32 tap = k / u.channels;
    k %= u.channels;
    #for i RANK
    {
        u32 position = row % u.positions${RANK - 1 - i} * u.stride${RANK - 1 - i} +
                       tap % u.size${RANK - 1 - i} * u.dilation${RANK - 1 - i} - u.pad${RANK - 1 - i};
        is_inside &= !IS_PADDED || position < u.extent${RANK - 1 - i};
        offset += position * u.step${RANK - 1 - i};
        row /= u.positions${RANK - 1 - i};
        tap /= u.size${RANK - 1 - i};
    }
    #end
    #end
    return {row, batch * u.batch_step + k, offset, is_inside};
}

template <class T> INLINE void finish(u32 batch, u32 row, u32 column, Lanes<T, 4> sums) const {
    EACH(at, 4 / LANES) {
        Lanes<T, LANES> values;
        EACH(lane, LANES) { values[lane] = sums[at + lane]; }
        u32 place = batch * u.batch_columns + column + at;
        if (row < u.rows && column + at < u.columns) {
            output_store(batch, row, place, epilogue(batch, row, place, values));
        }
    }
}

