// Recurrent layers, unrolled. WebNN's own take no lengths, no clip and few activations, and they
// want the inputs that the core has multiplied already.
import { add, clamp, div, less, lessOrEqual, mul, sub, unary, where } from "./elements.js";
import { concat, range, reshape, sliceAxis } from "./move.js";
import { type Activation, realOf, type Recurrence } from "./nodes.js";
import { Declined, type Operand } from "./operand.js";
import { matmul } from "./products.js";
import { exp, log1p } from "./reals.js";

const MOST_STEPS = 256;

/** The rows of a layer's extras. */
const Extra = { output: 0, cell: 1, length: 2, gates: 3 } as const;

const ACTIVATIONS: Record<string, (x: Operand, alpha: number, beta: number) => Operand> = {
  Sigmoid: (x) => unary("sigmoid", x),
  Tanh: (x) => unary("tanh", x),
  Relu: (x) => clamp(x, 0, Infinity),
  Affine: (x, alpha, beta) => add(mul(x, alpha), beta),
  LeakyRelu: (x, alpha) => where(less(x, 0), mul(x, alpha), x),
  ThresholdedRelu: (x, alpha) => where(lessOrEqual(x, alpha), 0, x),
  ScaledTanh: (x, alpha, beta) => mul(unary("tanh", mul(x, beta)), alpha),
  HardSigmoid: (x, alpha, beta) => clamp(add(mul(x, alpha), beta), 0, 1),
  Elu: (x, alpha) => where(less(x, 0), mul(sub(exp(x), 1), alpha), x),
  Softsign: (x) => div(x, add(unary("abs", x), 1)),
  Softplus: (x) => add(clamp(x, 0, Infinity), log1p(exp(unary("neg", unary("abs", x))))),
};

/** Each is [batch, hidden]. */
interface State {
  output: Operand;
  cell: Operand;
}

/** One direction of a layer. */
interface Layer {
  isVariant: boolean;
  /** [hidden, hidden] for each gate */
  weights: Operand[];
  /** Peepholes, or a GRU's late bias. */
  extras: Operand[];
  curve: (which: number, x: Operand) => Operand;
  /** The curve of the clipped value. */
  gate: (which: number, x: Operand) => Operand;
}

/** `given` has what the inputs add to each gate. */
type Step = (layer: Layer, state: State, given: Operand[]) => State;

const stepPlain: Step = ({ gate, weights }, { output, cell }, given) => ({
  output: gate(0, add(matmul(output, weights[0]), given[0])),
  cell,
});

const stepGru: Step = ({ gate, weights, extras, isVariant }, { output, cell }, given) => {
  const [update, reset] = [0, 1].map((at) => gate(0, add(matmul(output, weights[at]), given[at])));
  const recurrent = isVariant
    ? mul(add(matmul(output, weights[2]), extras[0]), reset)
    : matmul(mul(reset, output), weights[2]);
  const fresh = gate(1, add(recurrent, given[2]));
  return { output: add(mul(sub(1, update), fresh), mul(update, output)), cell };
};

const stepLstm: Step = ({ gate, curve, weights, extras, isVariant }, state, given) => {
  const [IN, OUT, FORGET, FRESH] = range(4);
  const sums = weights.map((each, at) => add(matmul(state.output, each), given[at]));
  const peeping = (at: number, cell: Operand): Operand =>
    gate(0, add(sums[at], mul(extras[at], cell)));
  const admitted = peeping(IN, state.cell);
  const kept = isVariant ? sub(1, admitted) : peeping(FORGET, state.cell);
  const cell = add(mul(kept, state.cell), mul(admitted, gate(1, sums[FRESH])));
  return { output: mul(peeping(OUT, cell), curve(2, cell)), cell };
};

const STEPS = { 1: stepPlain, 3: stepGru, 4: stepLstm };

/** The tensors along an axis, without it. */
function unstack(x: Operand, axis: number): Operand[] {
  const shape = x.shape.toSpliced(axis, 1);
  return range(x.shape[axis]).map((at) => reshape(sliceAxis(x, axis, at, 1), shape));
}

function stack(parts: readonly Operand[], axis: number): Operand {
  return concat(
    parts.map((part) => reshape(part, part.shape.toSpliced(axis, 0, 1))),
    axis,
  );
}

function byGate(x: Operand, gates: number): Operand[] {
  const hidden = x.shape[1] / gates;
  return range(gates).map((at) => sliceAxis(x, 1, at * hidden, hidden));
}

function layerOf(
  weights: Operand,
  extras: Operand[],
  activations: Activation[],
  node: Recurrence,
): Layer {
  const clip = realOf(node.clip);
  const curve = (which: number, x: Operand): Operand =>
    ACTIVATIONS[activations[which].kind](
      x,
      realOf(activations[which].alpha),
      realOf(activations[which].beta),
    );
  return {
    isVariant: node.isVariant,
    weights: byGate(weights, node.gates),
    extras: extras.slice(Extra.gates),
    curve,
    gate: (which, x) => curve(which, clip < Infinity ? clamp(x, -clip, clip) : x),
  };
}

/** An example's state stands still at the steps past its length, whichever way they are taken. */
function runDirection(direction: number, inputs: Operand[], node: Recurrence): Operand {
  const [given, extras] = [unstack(inputs[0], 1), unstack(inputs[2], 1)];
  const layer = layerOf(inputs[1], extras, node.activations.slice(3 * direction), node);
  const isLive = (step: number): Operand => lessOrEqual(step + 1, extras[Extra.length]);
  const steps = range(given.length);
  const outputs: Operand[] = [];
  let state: State = { output: extras[Extra.output], cell: extras[Extra.cell] };
  for (const step of node.isReversed || direction ? steps.reverse() : steps) {
    const { output, cell } = STEPS[node.gates](layer, state, byGate(given[step], node.gates));
    const live = isLive(step);
    outputs[step] = where(live, output, 0);
    state = { output: where(live, output, state.output), cell: where(live, cell, state.cell) };
  }
  return stack([...outputs, ...[state.output, state.cell].map((x) => where(isLive(0), x, 0))], 1);
}

export function recurrence(inputs: readonly Operand[], node: Recurrence): Operand {
  const [directions, , steps] = inputs[0].shape;
  if (steps > MOST_STEPS) {
    throw new Declined(`a recurrent layer of more than ${MOST_STEPS} steps is too long to unroll`);
  }
  const apart = inputs.map((x) => unstack(x, 0));
  const results = range(directions).map((at) =>
    runDirection(
      at,
      apart.map((x) => x[at]),
      node,
    ),
  );
  return stack(results, 0);
}
