// Matrix products and attention. Their batch axes may be left to be broadcast.
import { add, broadcastShape, isNan, lessOrEqual, mergeAxes, mul, where } from "./elements.js";
import { asFloats, sumExactly } from "./exact.js";
import { countOf, type Shape } from "./ml.js";
import { expand, range, reshape, sliceAxis, transpose, withRank } from "./move.js";
import { type Attention, type Product, realOf } from "./nodes.js";
import {
  apply,
  carrier,
  checkEffort,
  convert,
  isFloat,
  mostAxes,
  type Operand,
  supports,
} from "./operand.js";
import { reduce, softmaxOfRows } from "./rows.js";

function batchOf({ shape }: Operand): Shape {
  return shape.slice(0, -2);
}

/** x with the last two sizes of `shape` in full, and its rank. */
export function wholeMatrices(x: Operand, shape: Shape): Operand {
  return expand(x, [...withRank(x.shape, shape.length).slice(0, -2), ...shape.slice(-2)]);
}

/** Floats would round the sums of integers, so those are sums of products. */
function multiply(a: Operand, b: Operand): Operand {
  const shape = [...broadcastShape([a, b].map(batchOf)), a.shape.at(-2)!, b.shape.at(-1)!];
  if (isFloat(a) || supports("matmul", a, "a")) {
    const wide = carrier("matmul", a, "a");
    return convert(
      apply("matmul", { a: convert(a, wide), b: convert(b, wide) }, { shape }),
      a.dataType,
    );
  }
  checkEffort(countOf(shape) * a.shape.at(-1)!, "product of integers");
  const terms = mul(reshape(a, [...a.shape, 1]), reshape(b, b.shape.toSpliced(-2, 0, 1)));
  return reshape(reduce(terms, [shape.length - 1], "sum"), shape);
}

export function matmul(a: Operand, b: Operand): Operand {
  const batches = [a, b].map(batchOf);
  const batch = broadcastShape(batches);
  const [depth, columns] = b.shape.slice(-2);
  const shape = [...batch, a.shape.at(-2)!, columns];
  if (countOf(batches[1]) === 1) {
    const rows = reshape(a, [countOf(a.shape) / depth, depth]);
    return reshape(multiply(rows, reshape(b, [depth, columns])), shape);
  }
  const merged = mergeAxes(batches);
  const [left, right] = [a, b].map((x, at) => {
    const matrix = x.shape.slice(-2);
    return merged[at].length + 2 <= mostAxes("matmul", a, "a")
      ? reshape(x, [...merged[at], ...matrix])
      : reshape(expand(x, [...batch, ...matrix]), [countOf(batch), ...matrix]);
  });
  return reshape(multiply(left, right), shape);
}

export function product(a: Operand, b: Operand, { bound = Infinity }: Product): Operand {
  const ofPart = (start: number, count: number): Operand =>
    matmul(
      asFloats(sliceAxis(a, a.shape.length - 1, start, count)),
      asFloats(sliceAxis(b, b.shape.length - 2, start, count)),
    );
  return sumExactly(a.shape.at(-1)!, bound, ofPart) ?? matmul(a, b);
}

/** The scores are float32, in which they cannot overflow. */
export function attention(
  q: Operand,
  k: Operand,
  v: Operand,
  bias: Operand,
  node: Attention,
): Operand {
  const wide = (x: Operand): Operand => convert(x, "float32");
  const rank = k.shape.length;
  const keys = transpose(wide(k), [...range(rank - 2), rank - 1, rank - 2]);
  const scaled = mul(matmul(wide(q), keys), realOf(node.scale));
  const biased = bias.value === 0 ? scaled : add(scaled, wide(bias));
  const scores = node.hidingBias
    ? where(lessOrEqual(wide(bias), realOf(node.hidingBias)), wide(bias), biased)
    : biased;
  const length = scores.shape.at(-1)!;
  const shares = softmaxOfRows(reshape(scores, [countOf(scores.shape) / length, length]));
  const guarded = node.nanIsZero ? where(isNan(shares), 0, shares) : shares;
  return convert(matmul(reshape(guarded, scores.shape), wide(v)), v.dataType);
}
