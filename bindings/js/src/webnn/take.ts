// Takes, as gathers. Indices that vary along different axes get a gather each, so that padding or
// resizing an image needs one short list for each of its axes.
import { add, less, maximum, minimum, mul, where } from "./elements.js";
import { countOf } from "./ml.js";
import { along, gather, iota, range, reshape, sliceAxis, transpose, withRank } from "./move.js";
import type { Take } from "./nodes.js";
import { convert, type Operand } from "./operand.js";

/** Axes of the source that are indexed together, and the axes of the result along which that varies. */
interface Group {
  sources: number[];
  targets: number[];
}

/** A tensor on its way. Each axis is one of the result's, or as ~axis still one of the source's. */
interface Labelled {
  x: Operand;
  labels: number[];
}

const ascending = (a: number, b: number): number => a - b;

function variesAlong({ shape }: Operand, rank: number): number[] {
  return withRank(shape, rank).flatMap((size, axis) => (size > 1 ? [axis] : []));
}

function groupsOf(indices: ReadonlyMap<number, Operand>, rank: number): Group[] {
  let groups: Group[] = [];
  for (const [source, index] of indices) {
    const own = { sources: [source], targets: variesAlong(index, rank) };
    const isApart = ({ targets }: Group): boolean => !targets.some((t) => own.targets.includes(t));
    const joined = [own, ...groups.filter((group) => !isApart(group))];
    const sources = joined.flatMap((group) => group.sources).sort(ascending);
    const targets = [...new Set(joined.flatMap((group) => group.targets))].sort(ascending);
    groups = [...groups.filter(isApart), { sources, targets }];
  }
  return groups;
}

function insideAxis(index: Operand, size: number, countsBack: boolean): Operand {
  const counted = countsBack ? where(less(index, 0), add(index, size), index) : index;
  return convert(minimum(maximum(counted, 0), size - 1), "int32");
}

function gatherGroup(
  { x, labels }: Labelled,
  { sources, targets }: Group,
  index: Operand,
): Labelled {
  const places = sources.map((source) => labels.indexOf(~source));
  const at = Math.min(...places);
  const order = range(labels.length).filter((place) => !places.includes(place));
  const together = transpose(x, order.toSpliced(at, 0, ...places));
  const size = countOf(places.map((place) => x.shape[place]));
  const merged = reshape(together, together.shape.toSpliced(at, places.length, size));
  return {
    x: gather(
      merged,
      reshape(
        index,
        index.shape.filter((each) => each > 1),
      ),
      at,
    ),
    labels: order.map((place) => labels[place]).toSpliced(at, 0, ...targets),
  };
}

/** The result has size 1 along the axes on which nothing depends. */
export function take(source: Operand, given: readonly Operand[], node: Take): Operand {
  const { shape, from, countsBack } = node;
  const rank = shape.length;
  const indexed = range(from.length).filter((axis) => from[axis] < 0);
  const indices = new Map(indexed.map((axis, at) => [axis, given[at]]));
  const taken = new Set(given.flatMap((index) => variesAlong(index, rank)));
  let state: Labelled = { x: source, labels: from.map((_, axis) => ~axis) };
  for (const [axis, target] of [...from.entries()].filter(([, each]) => each >= 0)) {
    if (taken.has(target) || from.indexOf(target) < from.lastIndexOf(target)) {
      indices.set(axis, iota(source, along(rank, target, shape[target])));
    } else {
      state = {
        x: sliceAxis(state.x, axis, 0, shape[target]),
        labels: state.labels.with(axis, target),
      };
    }
  }
  const inside = (axis: number): Operand =>
    from[axis] < 0
      ? insideAxis(indices.get(axis)!, source.shape[axis], countsBack)
      : indices.get(axis)!;
  for (const group of groupsOf(indices, rank)) {
    const [first, ...later] = group.sources;
    // WebNN's gather does to an index what a checked take does.
    const position =
      countsBack && later.length === 0
        ? indices.get(first)!
        : later.reduce(
            (sum, axis) => add(mul(sum, source.shape[axis]), inside(axis)),
            inside(first),
          );
    state = gatherGroup(state, group, position);
  }
  const { x, labels } = state;
  const ordered = transpose(
    x,
    labels.toSorted(ascending).map((label) => labels.indexOf(label)),
  );
  return reshape(
    ordered,
    shape.map((size, axis) => (labels.includes(axis) ? size : 1)),
  );
}
