// A recurrent layer: an RNN has 1 gate, a GRU 3 and an LSTM 4. A thread owns UNITS hidden units,
// and the lanes of a vec4f are one unit's gates. The last output passes through workgroup memory.

var<workgroup> vectors: array<f32, 2 * HIDDEN>; // the output, and a GRU's after its reset gate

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

// One of `vectors` times the unit's columns of the weights, for the gates from `first` up to `end`.
fn gemv(direction: u32, vector: u32, unit: u32, first: u32, end: u32) -> vec4f {
    var sums = vec4f();
    for (var row = 0u; row < HIDDEN; row++) {
        #for gate GATES
        if (first <= ${gate} && ${gate} < end) {
            sums[${gate}] += vectors[vector * HIDDEN + row] *
                weights(direction, row, ${gate} * HIDDEN + unit);
        }
        #end
    }
    return sums;
}

fn run(group: u32, thread: u32) {
    let direction = group / u.batch;
    let second = direction == 1;
    let length = min(${CLASS}_to_u32(f32(extras(group, EXTRA_LENGTH, 0))), u.steps);
    #for i UNITS
    let owns${i} = thread + ${i} * THREADS < HIDDEN;
    let unit${i} = min(thread + ${i} * THREADS, HIDDEN - 1);
    var output${i} = f32(extras(group, EXTRA_OUTPUT, unit${i}));
    var cell${i} = f32(extras(group, EXTRA_CELL, unit${i}));
    let extra${i} = array<f32, 3>(extras(group, EXTRA_GATES, unit${i}),
        extras(group, EXTRA_GATES + 1, unit${i}), extras(group, EXTRA_GATES + 2, unit${i}));
    #end

    // A barrier's loop must have a uniform bound, so it goes on past the example's length.
    for (var iteration = 0u; iteration < u.steps; iteration++) {
        let is_live = iteration < length;
        let is_backward = is_live && (second || u.reversed != 0);
        let step = select(iteration, length - 1 - iteration, is_backward);
        workgroupBarrier();
        #for i UNITS
        if (owns${i}) {
            vectors[unit${i}] = output${i};
        }
        #end
        workgroupBarrier();
        #for i UNITS
        var sums${i} = vec4f();
        if (is_live) {
            #for gate GATES
            sums${i}[${gate}] = given(group, step, ${gate} * HIDDEN + unit${i});
            #end
            #if GATES == 3 && IS_VARIANT
            let recurrent${i} = gemv(direction, 0, unit${i}, 0, 3);
            sums${i} += vec4f(recurrent${i}[0], recurrent${i}[1],
                f(second, sums${i}[1] + recurrent${i}[1]) * (recurrent${i}[2] + extra${i}[0]), 0);
            #elif GATES == 3
            sums${i} += gemv(direction, 0, unit${i}, 0, 2);
            if (owns${i}) {
                vectors[HIDDEN + unit${i}] = f(second, sums${i}[1]) * output${i};
            }
            #else
            sums${i} += gemv(direction, 0, unit${i}, 0, GATES);
            #end
        }
        #end
        #if GATES == 3 && !IS_VARIANT
        workgroupBarrier();
        #end
        #for i UNITS
        if (is_live) {
            #if GATES == 1
            output${i} = f(second, sums${i}[0]);
            #elif GATES == 3
            #if !IS_VARIANT
            sums${i} += gemv(direction, 1, unit${i}, 2, 3);
            #end
            let update = f(second, sums${i}[0]);
            output${i} = (1 - update) * g(second, sums${i}[2]) + update * output${i};
            #else
            let admitted = f(second, sums${i}[0] + extra${i}[0] * cell${i});
            let kept = select(f(second, sums${i}[2] + extra${i}[2] * cell${i}), 1 - admitted,
                IS_VARIANT == 1);
            cell${i} = kept * cell${i} + admitted * g(second, sums${i}[3]);
            output${i} = f(second, sums${i}[1] + extra${i}[1] * cell${i}) * h(second, cell${i});
            #end
        }
        if (owns${i}) {
            output_store(group, step, unit${i}, select(0.0f, output${i}, is_live));
        }
        #end
    }
    #for i UNITS
    if (owns${i}) {
        output_store(group, u.steps, unit${i}, select(0.0f, output${i}, length > 0));
        output_store(group, u.steps + 1, unit${i}, select(0.0f, cell${i}, length > 0));
    }
    #end
}
