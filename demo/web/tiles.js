// Cuts a picture into tiles that give the same pixels as one run on all of it would.

/** The model has six 3×3 convolutions, so a pixel depends on those up to six away. */
const MARGIN = 6;
/** It bounds a run's memory, and the time between two reports of progress. */
const LONGEST_SIDE = 512;

/** Along one axis: where each tile starts, its size, and the range of the pixels that it gives. */
function spans(length) {
  const count = Math.max(Math.ceil((length - 2 * MARGIN) / (LONGEST_SIDE - 2 * MARGIN)), 1);
  const step = Math.ceil((length - 2 * MARGIN) / count);
  const size = step + 2 * MARGIN;
  return Array.from({ length: count }, (_, at) => ({
    start: Math.min(at * step, length - size),
    size,
    from: at === 0 ? 0 : at * step + MARGIN,
    to: at === count - 1 ? length : (at + 1) * step + MARGIN,
  }));
}

/** Each has a span `x` and a span `y`. All are of one size, so the model is compiled once. */
export function tilesOf({ width, height }) {
  return spans(height).flatMap((y) => spans(width).map((x) => ({ x, y })));
}
