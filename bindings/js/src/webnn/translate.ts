// A partition's primitives as operands.
import { given, table } from "./constants.js";
import { beneathTranspose } from "./layout.js";
import { map } from "./maps.js";
import { dataTypeOf, type Descriptor, type SupportLimits } from "./ml.js";
import { concat, expand } from "./move.js";
import { type Node, type Partition, realOf } from "./nodes.js";
import {
  apply,
  check,
  convert,
  Declined,
  isFloat,
  leaf,
  type Operand,
  scalar,
  supports,
} from "./operand.js";
import { attention, product, wholeMatrices } from "./products.js";
import { recurrence } from "./recurrence.js";
import { normalise, reduction, scan, softmax, topK } from "./rows.js";
import { scatter } from "./scatter.js";
import { take } from "./take.js";
import { view } from "./views.js";
import { convolve, pool, withBias } from "./windows.js";

export interface Translation {
  /** One for each node. Those of views and splats may be left to be broadcast. */
  operands: Operand[];
  outputs: Operand[];
}

interface Input {
  node: Node;
  operand: Operand;
  /** By the partition's nodes and outputs. */
  uses: number;
}

function formOf({ type, shape }: Node): Descriptor {
  const dataType = dataTypeOf(type);
  if (!dataType) {
    throw new Declined(`WebNN has no ${type}`);
  }
  return { dataType, shape };
}

function translateMap(node: Node & { primitive: "map" }, inputs: readonly Input[]): Operand {
  const isSum = node.function === "add";
  return beneathTranspose(
    inputs.map(({ operand }) => operand),
    (operands) => {
      const biased = isSum && inputs[0].uses === 1 && withBias(operands[0], operands[1]);
      return biased || map(node.function, operands, inputs.at(-1)!.node.type, node.type);
    },
  );
}

function translateLeaf(limits: SupportLimits, node: Node, number: number): Operand {
  const form = formOf(node);
  if (node.primitive === "splat") {
    const value = isFloat(form) ? realOf(node.value) : BigInt(node.value);
    return scalar(
      limits,
      form.dataType,
      node.type === "uint64" ? BigInt.asUintN(64, value as bigint) : value,
    );
  }
  if (node.primitive === "iota") {
    return table(limits, node.shape, (index) => index);
  }
  return node.primitive === "input" ? leaf(limits, "input", form) : given(limits, form, number);
}

function translateComputed(node: Node, inputs: readonly Input[]): Operand {
  const bare = (at: number): Operand => inputs[at].operand;
  const whole = (at: number): Operand => expand(bare(at), inputs[at].node.shape);
  const matrices = (at: number): Operand => wholeMatrices(bare(at), inputs[at].node.shape);
  const all = (): Operand[] => inputs.map((_, at) => whole(at));
  switch (node.primitive) {
    case "view":
      return view(whole(0), node);
    case "map":
      return translateMap(node, inputs);
    case "take":
      return take(
        whole(0),
        inputs.slice(1).map(({ operand }) => operand),
        node,
      );
    case "concat":
      return beneathTranspose(all(), (parts, placeOf) => concat(parts, placeOf(node.axis)));
    case "reduce":
    case "softmax":
    case "normalise":
    case "scan":
    case "top_k":
      return { reduce: reduction, softmax, normalise, scan, top_k: topK }[node.primitive](
        whole(0),
        node,
      );
    case "scatter":
      return scatter(whole(0), bare(1), whole(2), node.reduction);
    case "matmul":
      return product(matrices(0), matrices(1), node);
    case "conv":
      return convolve(whole(0), whole(1), node);
    case "pool":
      return pool(whole(0), node);
    case "attention":
      return attention(matrices(0), matrices(1), matrices(2), bare(3), node);
    case "recurrence":
      return recurrence(all(), node);
    default:
      return whole(0);
  }
}

/** The same in float32. Its readers in the same operator go on from the unrounded result. */
function translateWidened(node: Node, inputs: readonly Input[]): Operand {
  const widen = (each: Node): Node =>
    each.type === "float16" ? { ...each, type: "float32" } : each;
  const wide = inputs.map((input) => ({
    ...input,
    node: widen(input.node),
    operand: input.node.type === "float16" ? convert(input.operand, "float32") : input.operand,
  }));
  const made = translateComputed(widen(node), wide);
  const unrounded = node.primitive === "view" ? made : expand(made, node.shape);
  if (node.type !== "float16") {
    return unrounded;
  }
  const isRounded = node.primitive === "map" && node.function === "cast";
  return { ...convert(unrounded, "float16"), ...(isRounded ? {} : { unrounded }) };
}

/** The nodes whose values keep float32's range. WebNN adds a convolution's bias itself. */
function innerNodes(nodes: readonly Node[]): Set<Node> {
  const inner = new Set(nodes.filter(({ isInner }) => isInner));
  for (const node of nodes) {
    const [first, second] = (node.inputs ?? []).map((at) => nodes[at]);
    const isBias = node.primitive === "map" && node.function === "add" && !node.isInner;
    const bias = second?.primitive === "view" ? nodes[second.inputs![0]] : second;
    if (isBias && first.primitive === "conv" && bias.primitive === "constant") {
      inner.delete(first);
    } else if (node.primitive === "view" && inner.has(first)) {
      inner.add(node);
    }
  }
  return inner;
}

/** An output must be computed, and be no other output. */
function asOutput(x: Operand, isShared: boolean): Operand {
  check(x.limits.output, x, "output");
  if (x.inputs.length > 0 && !isShared) {
    return x;
  }
  return supports("identity", x)
    ? apply("identity", { input: x }, x)
    : apply("reshape", { input: x }, x, x.shape);
}

/** Throws `Declined` if the limits do not allow it. */
export function translate(limits: SupportLimits, { nodes, outputs }: Partition): Translation {
  const uses = nodes.map(() => 0);
  [...nodes.flatMap(({ inputs }) => inputs ?? []), ...outputs].forEach((number) => uses[number]++);
  const operands: Operand[] = [];
  const inner = innerNodes(nodes);
  for (const node of nodes) {
    formOf(node);
    const inputs = (node.inputs ?? []).map((at) => ({
      node: nodes[at],
      operand: operands[at],
      uses: uses[at],
    }));
    const isWide =
      inner.has(node) || (node.primitive === "map" && inputs.some((each) => inner.has(each.node)));
    const made = inputs.length
      ? (isWide ? translateWidened : translateComputed)(node, inputs)
      : translateLeaf(limits, node, operands.length);
    // Any other node may come from another partition, and its readers were placed for that case.
    const isBare = node.primitive === "view" || node.primitive === "splat";
    operands.push(isBare ? made : expand(made, node.shape));
  }
  const results = outputs.map((number) => operands[number]);
  return { operands, outputs: results.map((x, at) => asOutput(x, results.indexOf(x) < at)) };
}

/** Why the limits do not allow a partition, if so. */
export function reasonAgainst(limits: SupportLimits, partition: Partition): string | undefined {
  try {
    // Whether an output is copied depends on the partition that the node ends up in.
    translate(limits, partition).outputs.forEach((x) => asOutput(x, true));
    return undefined;
  } catch (error) {
    if (error instanceof Declined) {
      return error.message;
    }
    throw error;
  }
}
