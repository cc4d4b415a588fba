// Reductions, and the other primitives that work along rows.
import {
  add,
  and,
  div,
  equal,
  isNan,
  less,
  maximum,
  minimum,
  mul,
  not,
  or,
  sub,
  unary,
  where,
} from "./elements.js";
import { beneathTranspose } from "./layout.js";
import { countOf, type DataType, type Shape } from "./ml.js";
import {
  around,
  inverse,
  iota,
  MOST_SAFE_AXES,
  pad,
  range,
  reshape,
  sliceAxis,
  transpose,
} from "./move.js";
import { type Combination, realOf, type Rows } from "./nodes.js";
import {
  applyTo,
  checkEffort,
  convert,
  inFloat32,
  isFloat,
  type Operand,
  rangeOf,
  type Scalar,
} from "./operand.js";
import { exp, log1p, sqrt } from "./reals.js";

export const COMBINE = { sum: add, product: mul, min: minimum, max: maximum };
const REDUCERS = { sum: "reduceSum", product: "reduceProduct", min: "reduceMin", max: "reduceMax" };

export function identityOf(how: Combination, type: DataType): Scalar {
  const [lowest, highest] = rangeOf(type);
  return { sum: 0, product: 1, min: highest, max: lowest }[how];
}

function reduceBy(operator: string, x: Operand, axes: Shape): Operand {
  if (x.shape.length > MOST_SAFE_AXES) {
    const reduceAxis = (y: Operand, axis: number): Operand =>
      reshape(reduceBy(operator, reshape(y, around(y, axis)), [1]), y.shape.with(axis, 1));
    return axes.reduce(reduceAxis, x);
  }
  return beneathTranspose([x], ([input], placeOf) => {
    const places = axes.map(placeOf);
    const shape = input.shape.map((size, axis) => (places.includes(axis) ? 1 : size));
    return applyTo(operator, input, shape, { axes: places, keepDimensions: true });
  });
}

/** NaN where x is, else 0. A sum of these shows the NaN that WebNN's maxima may pass over. */
function nansOf(x: Operand): Operand {
  return beneathTranspose([x], ([input]) => where(isNan(input), input, 0));
}

/** The axes keep size 1. */
export function reduce(x: Operand, axes: Shape, how: Combination): Operand {
  if (how === "sum" || how === "product") {
    return inFloat32(x, (wide) => reduceBy(REDUCERS[how], wide, axes));
  }
  const extreme = reduceBy(REDUCERS[how], x, axes);
  return isFloat(x) ? sub(extreme, reduceBy("reduceSum", nansOf(x), axes)) : extreme;
}

/** Gives `compute` a matrix with the axes along its rows. Its result has the node's shape. */
function byRows(x: Operand, { axes, shape }: Rows, compute: (rows: Operand) => Operand): Operand {
  const order = [...range(shape.length).filter((axis) => !axes.includes(axis)), ...axes];
  const length = countOf(axes.map((axis) => x.shape[axis]));
  const rows = reshape(transpose(x, order), [countOf(x.shape) / length, length]);
  return transpose(
    reshape(
      compute(rows),
      order.map((axis) => shape[axis]),
    ),
    inverse(order),
  );
}

/** WebNN's argMin and argMax may give any of several equal elements. */
function firstBest(rows: Operand, how: "min" | "max"): Operand {
  const length = rows.shape[1];
  const isEqual = equal(rows, reduce(rows, [1], how));
  const isBest = isFloat(rows) ? or(isEqual, isNan(rows)) : isEqual;
  return reduce(where(isBest, iota(rows, [length]), length), [1], "min");
}

export function reduction(x: Operand, node: Rows): Operand {
  const how = node.reduction;
  return how === "arg_min" || how === "arg_max"
    ? byRows(x, node, (rows) => firstBest(rows, how === "arg_min" ? "min" : "max"))
    : reduce(x, node.axes, how);
}

export function softmaxOfRows(rows: Operand): Operand {
  return applyTo("softmax", rows, rows.shape, 1);
}

function logSoftmax(rows: Operand): Operand {
  const shifted = sub(rows, reduceBy("reduceMax", rows, [1]));
  const terms = exp(shifted);
  // The largest value's term of 1 is summed apart, or it would round the small ones away.
  const whole = unary("floor", terms);
  const others = sub(reduce(whole, [1], "sum"), 1);
  return sub(shifted, log1p(add(reduce(sub(terms, whole), [1], "sum"), others)));
}

export function softmax(x: Operand, node: Rows): Operand {
  return byRows(x, node, (rows) => inFloat32(rows, node.isLog ? logSoftmax : softmaxOfRows));
}

export function normalise(x: Operand, node: Rows): Operand {
  const epsilon = realOf(node.epsilon);
  const compute = (rows: Operand): Operand =>
    node.isCentred
      ? applyTo("layerNormalization", rows, rows.shape, { axes: [1], epsilon })
      : div(rows, sqrt(add(reduceBy("reduceMean", mul(rows, rows), [1]), epsilon)));
  return byRows(x, node, (rows) => inFloat32(rows, compute));
}

/** Each round doubles the stretch that an element has been combined with. */
function scanByDoubling(rows: Operand, how: Combination): Operand {
  const length = rows.shape[1];
  let y = rows;
  for (let reach = 1; reach < length; reach *= 2) {
    const earlier = sliceAxis(y, 1, 0, length - reach);
    y = COMBINE[how](pad(earlier, [0, reach], [0, 0], identityOf(how, y.dataType)), y);
  }
  return y;
}

export function scan(x: Operand, node: Rows): Operand {
  const how = node.reduction as Combination;
  return inFloat32(x, (wide) =>
    how === "sum"
      ? applyTo("cumulativeSum", wide, wide.shape, node.axes[0])
      : byRows(wide, node, (rows) => scanByDoubling(rows, how)),
  );
}

/** NaN is above every number. */
function isBelow(a: Operand, b: Operand): Operand {
  return isFloat(a) ? or(less(a, b), and(not(isNan(a)), isNan(b))) : less(a, b);
}

/** An element's rank is the number of those that come before it. */
export function topK(x: Operand, node: Rows): Operand {
  const precedes = (a: Operand, b: Operand): Operand =>
    node.reduction === "min" ? isBelow(a, b) : isBelow(b, a);
  return byRows(x, node, (rows) => {
    const [count, length] = rows.shape;
    checkEffort(count * length * length, "top-k");
    const [own, other] = [reshape(rows, [count, length, 1]), reshape(rows, [count, 1, length])];
    const position = iota(x, [length, 1]);
    const winsTie = and(less(iota(x, [length]), position), not(precedes(own, other)));
    const rank = reduce(convert(or(precedes(other, own), winsTie), "int32"), [2], "sum");
    const isPlaced = equal(rank, iota(x, [node.shape[node.axes[0]]]));
    return reduce(where(isPlaced, position, 0), [1], "sum");
  });
}
