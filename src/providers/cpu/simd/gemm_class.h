// The dense GEMM of one class other than float32, in tiles of a single size. Included once for each
// class, with NUMBER as its C type and NAMED(name) giving its functions their names. It has no
// Finish, and writes whole tiles across, for which the panels and the sums have room.

typedef NUMBER NAMED(Vector) __attribute__((vector_size(sizeof(Vector))));

ALWAYS_INLINE void NAMED(store_tile)(const GemmBlock *gemm, int64_t row, int64_t column,
                                     NAMED(Vector) sums[CLASS_TILE_ROWS][CLASS_TILE_VECTORS]) {
    enum { WIDTH = sizeof(Vector) / sizeof(NUMBER) };
    const int rows = CLASS_TILE_ROWS;
    const int vectors = CLASS_TILE_VECTORS;
    int64_t height = min_i64(rows, gemm->extent.rows - row);
    const NUMBER *partial = gemm->partial;
    EACH_ROW EACH_VECTOR {
        int64_t at = column + v * WIDTH;
        if (r < height && partial) {
            sums[r][v] += (NAMED(Vector))load(partial + (row + r) * gemm->partial_stride + at);
        }
        if (r < height) {
            store((NUMBER *)gemm->out + (row + r) * gemm->out_stride + at, (Vector)sums[r][v]);
        }
    }
}

// Rows past the last repeat it, and are not stored.
static void NAMED(tile)(const GemmBlock *gemm, int64_t row, int64_t column) {
    enum { WIDTH = sizeof(Vector) / sizeof(NUMBER) };
    const int rows = CLASS_TILE_ROWS;
    const int vectors = CLASS_TILE_VECTORS;
    int64_t height = min_i64(rows, gemm->extent.rows - row);
    const NUMBER *a[CLASS_TILE_ROWS];
    NAMED(Vector) sums[CLASS_TILE_ROWS][CLASS_TILE_VECTORS] = {0};
    EACH_ROW {
        a[r] = (const NUMBER *)gemm->a + gemm->rows[row + min_i64(r, height - 1)];
    }
    const NUMBER *panel =
        (const NUMBER *)gemm->b + column / PANEL * gemm->panel_stride + column % PANEL;
    for (int64_t tap = 0; tap < gemm->tap_count; tap++) {
        const NUMBER *b = panel + tap * gemm->tap_stride;
        for (int64_t k = gemm->taps[tap]; k < gemm->taps[tap] + gemm->k_count; k++) {
            EACH_ROW EACH_VECTOR {
                sums[r][v] += a[r][k] * (NAMED(Vector))load(b + v * WIDTH);
            }
            b += PANEL;
        }
    }
    NAMED(store_tile)(gemm, row, column, sums);
}

static void NAMED(gemm)(const GemmBlock *gemm) {
    const int64_t width = CLASS_TILE_VECTORS * sizeof(Vector) / sizeof(NUMBER);
    for (int64_t column = 0; column < gemm->extent.columns; column += width) {
        for (int64_t row = 0; row < gemm->extent.rows; row += CLASS_TILE_ROWS) {
            NAMED(tile)(gemm, row, column);
        }
    }
}

#undef NUMBER
#undef NAMED
