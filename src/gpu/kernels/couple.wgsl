// Pairwise coupling, with a thread for each row. The CPU's couple.c explains the method.

// The chance of class i against another class j.
fn chance(row: u32, i: u32, j: u32) -> f32 {
    let low = min(i, j);
    let given = f32(pairs(0, row, low * (2u * CLASSES - low - 3u) / 2u + (i + j - low) - 1u));
    return select(1.0f - given, given, i < j);
}

// An element of Q. `diagonal` is the one of row i.
fn q_at(row: u32, i: u32, j: u32, diagonal: f32) -> f32 {
    if (i == j) {
        return diagonal;
    }
    return -chance(row, i, j) * chance(row, j, i);
}

fn run(group: u32, thread: u32) {
    let row = group * THREADS + thread;
    if (row >= u.rows) {
        return;
    }
    var p = array<f32, CLASSES>();
    var diagonals = array<f32, CLASSES>();
    var slopes = array<f32, CLASSES>();
    for (var i = 0u; i < CLASSES; i++) {
        p[i] = 1.0f / f32(CLASSES);
        for (var j = 0u; j < CLASSES; j++) {
            if (j != i) {
                diagonals[i] += chance(row, j, i) * chance(row, j, i);
            }
        }
    }
    for (var done = 0u; done < u.sweeps; done++) {
        var value = 0.0f;
        for (var i = 0u; i < CLASSES; i++) {
            slopes[i] = 0.0f;
            for (var j = 0u; j < CLASSES; j++) {
                slopes[i] += q_at(row, i, j, diagonals[i]) * p[j];
            }
            value += p[i] * slopes[i];
        }
        var is_close = true;
        for (var i = 0u; i < CLASSES; i++) {
            is_close = is_close && ${CLASS}_abs(slopes[i] - value) < u.tolerance;
        }
        if (is_close) {
            break;
        }
        for (var i = 0u; i < CLASSES; i++) {
            let change = (value - slopes[i]) / diagonals[i];
            let total = 1.0f + change;
            value = (value + change * (change * diagonals[i] + 2.0f * slopes[i])) / (total * total);
            p[i] += change;
            for (var j = 0u; j < CLASSES; j++) {
                slopes[j] = (slopes[j] + change * q_at(row, i, j, diagonals[i])) / total;
                p[j] /= total;
            }
        }
    }
    for (var i = 0u; i < CLASSES; i++) {
        output_store(0, row, i, epilogue(0, row, i, p[i]));
    }
}
