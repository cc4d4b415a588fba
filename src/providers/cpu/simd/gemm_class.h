// The dense product of one class other than float32, in tiles of a single size. Included once for
// each, with NUMBER as its C type and NAMED(name) giving its functions their names. It has no
// Finish, and writes whole tiles across, for which the panels and the sums have room.

typedef NUMBER NAMED(Vector) __attribute__((vector_size(sizeof(Vector))));

ALWAYS_INLINE void NAMED(store_tile)(const Product *product, int64_t row, int64_t column,
                                     NAMED(Vector) sums[CLASS_TILE_ROWS][CLASS_TILE_VECTORS]) {
    enum { WIDTH = sizeof(Vector) / sizeof(NUMBER) };
    const int rows = CLASS_TILE_ROWS;
    const int vectors = CLASS_TILE_VECTORS;
    int64_t height = min_i64(rows, product->extent.rows - row);
    const NUMBER *partial = product->partial;
    EACH_ROW EACH_VECTOR {
        int64_t at = column + v * WIDTH;
        if (r < height && partial) {
            sums[r][v] += (NAMED(Vector))load(partial + (row + r) * product->partial_stride + at);
        }
        if (r < height) {
            store((NUMBER *)product->out + (row + r) * product->out_stride + at,
                  (Vector)sums[r][v]);
        }
    }
}

// Rows past the last repeat it, and are not stored.
static void NAMED(tile)(const Product *product, int64_t row, int64_t column) {
    enum { WIDTH = sizeof(Vector) / sizeof(NUMBER) };
    const int rows = CLASS_TILE_ROWS;
    const int vectors = CLASS_TILE_VECTORS;
    int64_t height = min_i64(rows, product->extent.rows - row);
    const NUMBER *a[CLASS_TILE_ROWS];
    NAMED(Vector) sums[CLASS_TILE_ROWS][CLASS_TILE_VECTORS] = {0};
    EACH_ROW {
        a[r] = (const NUMBER *)product->a + product->rows[row + min_i64(r, height - 1)];
    }
    const NUMBER *panel =
        (const NUMBER *)product->b + column / PANEL * product->panel_stride + column % PANEL;
    for (int64_t tap = 0; tap < product->tap_count; tap++) {
        const NUMBER *b = panel + tap * product->tap_stride;
        for (int64_t k = product->taps[tap]; k < product->taps[tap] + product->depth; k++) {
            EACH_ROW EACH_VECTOR {
                sums[r][v] += a[r][k] * (NAMED(Vector))load(b + v * WIDTH);
            }
            b += PANEL;
        }
    }
    NAMED(store_tile)(product, row, column, sums);
}

static void NAMED(product)(const Product *product) {
    const int64_t width = CLASS_TILE_VECTORS * sizeof(Vector) / sizeof(NUMBER);
    for (int64_t column = 0; column < product->extent.columns; column += width) {
        for (int64_t row = 0; row < product->extent.rows; row += CLASS_TILE_ROWS) {
            NAMED(tile)(product, row, column);
        }
    }
}

#undef NUMBER
#undef NAMED
