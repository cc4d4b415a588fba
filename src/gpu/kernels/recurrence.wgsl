// Phases of a recurrent layer: an RNN has 1 gate, a GRU 3 and an LSTM 4. In a phase, each thread
// multiplies ROWS of a vector by four columns of the weights. Then each unit's own thread adds up
// its gates, and makes its element of the next vector: the output, or a GRU's after its reset gate.
//
// With IS_WHOLE, the vector stays in workgroup memory, and a thread's first KEPT rows in registers.
// Else the workspace has STATE_ROWS for each example: two vectors in turn, the output and the cell.

var<workgroup> partials: array<vec4f, EXAMPLES * THREADS>;
#if IS_WHOLE
var<workgroup> vector: array<f32, HIDDEN>;
#end

fn clamped(x: f32, low: f32, high: f32) -> f32 {
    return ${CLASS}_min(${CLASS}_max(x, low), high);
}

fn Sigmoid(x: f32, alpha: f32, beta: f32) -> f32 {
    return ${CLASS}_sigmoid(x);
}

fn Tanh(x: f32, alpha: f32, beta: f32) -> f32 {
    return ${CLASS}_tanh(x);
}

fn Relu(x: f32, alpha: f32, beta: f32) -> f32 {
    return ${CLASS}_max(x, 0.0f);
}

fn Affine(x: f32, alpha: f32, beta: f32) -> f32 {
    return alpha * x + beta;
}

fn LeakyRelu(x: f32, alpha: f32, beta: f32) -> f32 {
    return select(x, alpha * x, x < 0);
}

fn ThresholdedRelu(x: f32, alpha: f32, beta: f32) -> f32 {
    return select(x, 0.0f, x <= alpha);
}

fn ScaledTanh(x: f32, alpha: f32, beta: f32) -> f32 {
    return alpha * ${CLASS}_tanh(beta * x);
}

fn HardSigmoid(x: f32, alpha: f32, beta: f32) -> f32 {
    return clamped(alpha * x + beta, 0.0f, 1.0f);
}

fn Elu(x: f32, alpha: f32, beta: f32) -> f32 {
    // This is exp(x) - 1, without its cancellation near 0.
    return select(x, alpha * ${CLASS}_tanh(x / 2) * (${CLASS}_exp(x) + 1), x < 0);
}

fn Softsign(x: f32, alpha: f32, beta: f32) -> f32 {
    return x / (1 + abs(x));
}

fn Softplus(x: f32, alpha: f32, beta: f32) -> f32 {
    return max(x, 0.0f) + ${CLASS}_log1p(${CLASS}_exp(-abs(x)));
}

fn clipped(x: f32) -> f32 {
    return clamped(x, -u.clip, u.clip);
}

fn f(second: bool, x: f32) -> f32 {
    return select(${F0}(clipped(x), u.f0_alpha, u.f0_beta),
        ${F1}(clipped(x), u.f1_alpha, u.f1_beta), second);
}

fn g(second: bool, x: f32) -> f32 {
    return select(${G0}(clipped(x), u.g0_alpha, u.g0_beta),
        ${G1}(clipped(x), u.g1_alpha, u.g1_beta), second);
}

fn h(second: bool, x: f32) -> f32 {
    return select(${H0}(x, u.h0_alpha, u.h0_beta), ${H1}(x, u.h1_alpha, u.h1_beta), second);
}

#if !IS_WHOLE
fn state_at(example: u32, state_row: u32, unit: u32) -> u32 {
    return (example * STATE_ROWS + state_row) * HIDDEN + unit;
}
#end

// This and the next give 0 for a row that is not in the slice.
fn element(example: u32, phase: u32, slice: u32, row: u32) -> f32 {
    let k = min(slice * ROWS + row, HIDDEN - 1);
    #if IS_WHOLE
    let value = vector[k];
    #else
    let value = bitcast<f32>(word_at(state_at(example, phase % 2, k)));
    #end
    return select(0.0f, value, row < ROWS && (HIDDEN % SLICES == 0 || slice * ROWS + row < HIDDEN));
}

fn four_weights(direction: u32, slice: u32, row: u32, gate: u32, unit: u32) -> vec4f {
    let k = min(slice * ROWS + row, HIDDEN - 1);
    #if LANES == 4
    let values = weights(direction, k, gate * HIDDEN + min(unit, HIDDEN - 4));
    #else
    var values = vec4f();
    #for lane 4
    values[${lane}] = weights(direction, k, gate * HIDDEN + min(unit + ${lane}, HIDDEN - 1));
    #end
    #end
    return select(vec4f(), values, row < ROWS && (HIDDEN % SLICES == 0 || slice * ROWS + row < HIDDEN));
}

fn scaled(values: vec4f, factor: f32) -> vec4f {
    var products = values;
    products *= vec4f(factor);
    return products;
}

// What the weights add to each gate of a thread's own unit.
fn gathered(thread: u32) -> vec4f {
    let first = min(thread / UNITS, EXAMPLES - 1) * THREADS + thread % UNITS / 4;
    var sums = vec4f();
    for (var slice = 0u; slice < SLICES; slice++) {
        #for gate GATES
        sums[${gate}] += partials[first + (slice * GATES + ${gate}) * (UNITS / 4)][thread % 4];
        #end
    }
    return sums;
}

fn step_of(phase: u32, length: u32, is_backward: bool) -> u32 {
    let iteration = min(phase / PHASES, u.steps - 1);
    return select(iteration, length - 1 - iteration, is_backward && iteration < length);
}

// What the input adds to each gate of a unit.
fn gates_at(example: u32, step: u32, unit: u32) -> vec4f {
    var gates = vec4f();
    #for gate GATES
    gates[${gate}] = given(example, step, ${gate} * HIDDEN + unit);
    #end
    return gates;
}

fn run(group: u32, thread: u32) {
    let blocks = (HIDDEN + UNITS - 1) / UNITS;
    let first_unit = group % blocks * UNITS;
    let first_example = group / blocks % u.tiles * EXAMPLES;
    let direction = group / blocks / u.tiles;
    let second = direction == 1;

    // Its share of the weights.
    let slice = thread / (GATES * UNITS / 4);
    let gate = thread / (UNITS / 4) % GATES;
    let column = first_unit + thread % (UNITS / 4) * 4;
    #for row KEPT
    let kept${row} = four_weights(direction, slice, ${row}, gate, column);
    #end
    #for e EXAMPLES
    let example${e} = direction * u.batch + min(first_example + ${e}, u.batch - 1);
    #end

    // Its own unit, if it has one.
    let owns = thread < EXAMPLES * UNITS && first_unit + thread % UNITS < HIDDEN &&
        first_example + thread / UNITS < u.batch;
    let unit = min(first_unit + thread % UNITS, HIDDEN - 1);
    let example = direction * u.batch + min(first_example + thread / UNITS, u.batch - 1);
    let length = min(${CLASS}_to_u32(f32(extras(example, EXTRA_LENGTH, 0))), u.steps);
    let extra = array<f32, 3>(extras(example, EXTRA_GATES, unit),
        extras(example, EXTRA_GATES + 1, unit), extras(example, EXTRA_GATES + 2, unit));
    var output = f32(extras(example, EXTRA_OUTPUT, unit));
    var cell = f32(extras(example, EXTRA_CELL, unit)); // between a GRU's phases, its update gate
    #if !IS_WHOLE
    if (owns && u.end > 0) {
        output = bitcast<f32>(word_at(state_at(example, 2, unit)));
        cell = bitcast<f32>(word_at(state_at(example, 3, unit)));
    }
    #end
    var next = output;
    let is_backward = second || u.reversed != 0;
    var coming = gates_at(example, step_of(u.first, length, is_backward), unit); // a phase ahead

    // A barrier's loop must have a uniform bound, so it goes on past the example's length.
    for (var phase = u.first; phase < u.end; phase++) {
        let is_live = phase / PHASES < length;
        let gates = coming;
        #if IS_WHOLE
        coming = gates_at(example, step_of(phase + 1, length, is_backward), unit);
        if (owns) {
            vector[unit] = next;
        }
        workgroupBarrier();
        #end
        #for e EXAMPLES
        var sums${e} = vec4f();
        #end
        #for row KEPT
        sums0 += scaled(kept${row}, element(example0, phase, slice, ${row}));
        #end
        #if KEPT < ROWS
        for (var row = KEPT; row < ROWS; row += 8) {
            #for i 8
            let loaded${i} = four_weights(direction, slice, row + ${i}, gate, column);
            #end
            #for i 8
            #for e EXAMPLES
            sums${e} += scaled(loaded${i}, element(example${e}, phase, slice, row + ${i}));
            #end
            #end
        }
        #end
        #for e EXAMPLES
        partials[${e} * THREADS + thread] = sums${e};
        #end
        workgroupBarrier();
        if (owns && is_live) {
            let recurrent = gathered(thread);
            let sums = vec4f(gates[0] + recurrent[0], gates[1] + recurrent[1], gates[2] + recurrent[2],
                gates[3] + recurrent[3]);
            #if GATES == 1
            output = f(second, sums[0]);
            #elif GATES == 3 && IS_VARIANT
            let update = f(second, sums[0]);
            let fresh = g(second, gates[2] + f(second, sums[1]) * (recurrent[2] + extra[0]));
            output = (1 - update) * fresh + update * output;
            #elif GATES == 3
            output = select(output, (1 - cell) * g(second, sums[2]) + cell * output, phase % 2 == 1);
            cell = f(second, sums[0]);
            #else
            let admitted = f(second, sums[0] + extra[0] * cell);
            let retained = select(f(second, sums[2] + extra[2] * cell), 1 - admitted, IS_VARIANT == 1);
            cell = retained * cell + admitted * g(second, sums[3]);
            output = f(second, sums[1] + extra[1] * cell) * h(second, cell);
            #end
            next = output;
            #if PHASES == 2
            next = select(f(second, sums[1]) * output, output, phase % 2 == 1);
            #end
        }
        if (owns && phase % PHASES == PHASES - 1) {
            output_store(example, step_of(phase, length, is_backward), unit, select(0.0f, output, is_live));
        }
    }
    #if !IS_WHOLE
    if (owns) {
        set_word(state_at(example, u.end % 2, unit), bitcast<u32>(next));
        set_word(state_at(example, 2, unit), bitcast<u32>(output));
        set_word(state_at(example, 3, unit), bitcast<u32>(cell));
    }
    #end
    if (owns && u.end == u.steps * PHASES) {
        output_store(example, u.steps, unit, select(0.0f, output, length > 0));
        output_store(example, u.steps + 1, unit, select(0.0f, cell, length > 0));
    }
}
