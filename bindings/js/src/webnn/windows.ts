// Convolutions and pools. WebNN's own are of floats in two dimensions, and the rest gather their taps.
import { ones, table } from "./constants.js";
import { isNan, less, mul, sub, where } from "./elements.js";
import { asFloats, sumExactly } from "./exact.js";
import { inPreferredLayout } from "./layout.js";
import { countOf, isSame, type MlOperand } from "./ml.js";
import { along, gather, pad, range, reshape, slice, sliceAxis, transpose } from "./move.js";
import type { Window } from "./nodes.js";
import {
  apply,
  applyTo,
  call,
  checkEffort,
  convert,
  inFloat32,
  isFloat,
  type Operand,
  type Scalar,
  supports,
} from "./operand.js";
import { matmul } from "./products.js";
import { isLargest } from "./reals.js";
import { identityOf, reduce } from "./rows.js";

/** How far the windows reach along each spatial axis, from the start of the padding. */
function spansOf({ shape, sizes, strides, dilations }: Window): number[] {
  return sizes.map(
    (size, at) => (shape[2 + at] - 1) * strides[at] + (size - 1) * dilations[at] + 1,
  );
}

/** The padding at the end, which is negative where no window reaches the last elements. */
function endsOf(x: Operand, node: Window): number[] {
  return spansOf(node).map((span, at) => span - node.pads[at] - x.shape[2 + at]);
}

/** x padded and cropped to just what the windows cover. Its spatial axes start at `first`. */
function frame(x: Operand, node: Window, fill: Scalar, first = 2): Operand {
  const spans = spansOf(node);
  const starts = x.shape.map((_, axis) => -(node.pads[axis - first] ?? 0));
  const counts = x.shape.map((size, axis) => spans[axis - first] ?? size);
  const before = starts.map((start) => Math.max(-start, 0));
  const after = x.shape.map((size, axis) => Math.max(starts[axis] + counts[axis] - size, 0));
  const stretches = counts.map((count, axis) => ({
    start: Math.max(starts[axis], 0),
    count,
    step: 1,
  }));
  return slice(pad(x, before, after, fill), stretches);
}

/** Replaces spatial axis number `at` of a framed tensor by two: its positions, and their taps. */
function unfold(x: Operand, { shape, sizes, strides, dilations }: Window, at: number): Operand {
  const size = sizes[at];
  const positionOf = (index: number): number =>
    Math.floor(index / size) * strides[at] + (index % size) * dilations[at];
  return gather(x, table(x.limits, [shape[2 + at], size], positionOf), 2 + at);
}

function isPlanar(x: Operand, { sizes }: Window): boolean {
  return isFloat(x) && sizes.length <= 2;
}

/** Gives a window along one axis a second, of size 1. */
function inPlane(
  x: Operand,
  node: Window,
  compute: (image: Operand, node: Window) => Operand,
): Operand {
  if (node.sizes.length === 2) {
    return compute(x, node);
  }
  const [sizes, strides, dilations] = [node.sizes, node.strides, node.dilations].map((list) => [
    1,
    ...list,
  ]);
  const planar = {
    ...node,
    sizes,
    strides,
    dilations,
    pads: [0, ...node.pads],
    shape: node.shape.toSpliced(2, 0, 1),
  };
  return reshape(compute(reshape(x, x.shape.toSpliced(2, 0, 1)), planar), node.shape);
}

// ---- Convolutions

function convolvePlane(x: Operand, weights: Operand, node: Window): Operand {
  if (x.dataType === "float16" && !weights.constant) {
    return inFloat32(x, (wide) => convolvePlane(wide, convert(weights, "float32"), node));
  }
  const { strides, dilations, groups, pads } = node;
  const ends = endsOf(x, node);
  const isPlain = pads.every((before, at) => before >= 0 && ends[at] > -strides[at]);
  const padding = pads.flatMap((before, at) =>
    isPlain ? [before, Math.max(ends[at], 0)] : [0, 0],
  );
  const filter = reshape(weights, [...weights.shape.slice(0, 2), ...node.sizes]);
  const image = isPlain ? x : frame(x, node, 0);
  return inPreferredLayout(image, node.shape, (input, shape, inputLayout) => {
    const options = { strides, dilations, groups, padding, inputLayout };
    const convolveWith = (taps: Operand): Operand =>
      apply("conv2d", { input, filter: taps }, { shape }, options);
    const y = convolveWith(filter);
    if (filter.constant) {
      return y;
    }
    // With computed weights, Chromium gives the largest float32 for all that is not finite. With
    // the weights times -0.5, a true largest float32 is halved, an infinity changes its sign, and
    // a NaN stays the same, so that it becomes 0 times infinity.
    const half = convolveWith(mul(filter, -0.5));
    const exact = where(isLargest(half), mul(sub(y, half), Infinity), mul(half, -2));
    return where(isLargest(y), exact, y);
  });
}

function convolveByProduct(x: Operand, weights: Operand, node: Window): Operand {
  const [batch, outputs, ...positions] = node.shape;
  const axes = range(positions.length);
  const depth = countOf(weights.shape.slice(1));
  checkEffort(batch * node.groups * depth * countOf(positions), "such convolution");
  const taps = axes.reduceRight((y, at) => unfold(y, node, at), frame(x, node, 0));
  const order = [0, 1, ...axes.map((at) => 3 + 2 * at), ...axes.map((at) => 2 + 2 * at)];
  const columns = reshape(transpose(taps, order), [batch, node.groups, depth, countOf(positions)]);
  const rows = reshape(weights, [1, node.groups, outputs / node.groups, depth]);
  return reshape(matmul(rows, columns), node.shape);
}

function convolveAnyhow(x: Operand, weights: Operand, node: Window): Operand {
  return isPlanar(x, node)
    ? inPlane(x, node, (image, planar) => convolvePlane(image, weights, planar))
    : convolveByProduct(x, weights, node);
}

export function convolve(x: Operand, weights: Operand, node: Window): Operand {
  const { groups, sizes, bound = Infinity } = node;
  const channels = weights.shape[1];
  const ofChannels = (start: number, count: number): Operand => {
    const byGroup = reshape(x, [x.shape[0] * groups, channels, countOf(x.shape.slice(2))]);
    const part =
      count < channels
        ? reshape(sliceAxis(byGroup, 1, start, count), x.shape.with(1, groups * count))
        : x;
    return convolveAnyhow(asFloats(part), asFloats(sliceAxis(weights, 1, start, count)), node);
  };
  return (
    sumExactly(channels, bound * countOf(sizes), ofChannels) ?? convolveAnyhow(x, weights, node)
  );
}

/** The sum as one convolution, if x is one without a bias and `term` is a constant by channel. */
export function withBias(x: Operand, term: Operand): Operand | undefined {
  if (x.operator !== "conv2d" || x.inputs.length > 2 || !term.constant) {
    return undefined;
  }
  const options = x.settings[0] as { inputLayout: string };
  const axis = options.inputLayout === "nhwc" ? 3 : 1;
  if (!isSame(term.shape, along(4, axis, x.shape[axis]))) {
    return undefined;
  }
  const bias = reshape(term, [x.shape[axis]]);
  const emit: Operand["emit"] = (builder, [input, filter, made]: MlOperand[]) =>
    call(builder, "conv2d", input, filter, { ...options, bias: made });
  return supports("conv2d", bias, "bias") ? { ...x, inputs: [...x.inputs, bias], emit } : undefined;
}

// ---- Pools

/** The padding is spelled out, since Chromium takes its own for zeros. */
function maxOfPlane(image: Operand, node: Window): Operand {
  const { sizes: windowDimensions, strides } = node;
  return inPreferredLayout(image, node.shape, (input, shape, layout) => {
    const largest = (x: Operand): Operand => {
      const framed = frame(x, node, -Infinity, layout === "nhwc" ? 1 : 2);
      return applyTo("maxPool2d", framed, shape, { windowDimensions, strides, layout });
    };
    const hasNan = less(0, largest(convert(isNan(input), input.dataType)));
    return where(hasNan, NaN, largest(input));
  });
}

function poolByGathering(x: Operand, node: Window): Operand {
  const poolAxis = (y: Operand, at: number): Operand => {
    const reduced = reduce(unfold(y, node, at), [3 + at], node.reduction);
    return reshape(reduced, reduced.shape.toSpliced(3 + at, 1));
  };
  const framed = frame(x, node, identityOf(node.reduction, x.dataType));
  return range(node.sizes.length).reduce(poolAxis, framed);
}

/** WebNN's averages differ in whether the padding counts, so a sum is a convolution with ones. */
function sumPool(x: Operand, node: Window): Operand {
  const groups = x.shape[1];
  return isPlanar(x, node)
    ? convolve(x, ones(x.limits, [groups, 1, ...node.sizes]), { ...node, groups })
    : poolByGathering(x, node);
}

/** Chromium has no dilated pools, which its limits do not tell. */
export function pool(x: Operand, node: Window): Operand {
  if (node.reduction === "sum") {
    return inFloat32(x, (wide) => sumPool(wide, node));
  }
  return isPlanar(x, node) && node.dilations.every((dilation) => dilation === 1)
    ? inPlane(x, node, maxOfPlane)
    : poolByGathering(x, node);
}
