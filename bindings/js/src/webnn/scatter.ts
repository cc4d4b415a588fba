// Scatters. WebNN's own cannot combine, and leave open what repeated or stray indices do. So each
// element looks for the updates that name it.
import { equal, less, where } from "./elements.js";
import { countOf } from "./ml.js";
import { expand, iota, reshape, withRank } from "./move.js";
import type { Combination } from "./nodes.js";
import { checkEffort, type Operand } from "./operand.js";
import { COMBINE, identityOf, reduce } from "./rows.js";
import { take } from "./take.js";

/** `indices` may be left to be broadcast. */
export function scatter(
  data: Operand,
  indices: Operand,
  updates: Operand,
  how: Combination | "last",
): Operand {
  const [outer, size, inner] = data.shape;
  const count = updates.shape[1];
  const [lists, , lanes] = withRank(indices.shape, 3);
  const named = reshape(expand(indices, [lists, count, lanes]), [lists, 1, count, lanes]);
  const isNamed = equal(named, iota(data, [size, 1, 1]));
  checkEffort(
    how === "last" ? countOf(isNamed.shape) : countOf(data.shape) * count,
    "such scatter",
  );
  if (how === "last") {
    const latest = reduce(where(isNamed, iota(data, [count, 1]), -1), [2], "max");
    const winner = reshape(latest, [lists, size, lanes]);
    const picked = take(updates, [winner], {
      shape: data.shape,
      from: [0, -1, 2],
      countsBack: false,
    });
    return where(less(winner, 0), data, picked);
  }
  const spread = reshape(updates, [outer, 1, count, inner]);
  const combined = reduce(where(isNamed, spread, identityOf(how, data.dataType)), [2], how);
  return COMBINE[how](data, reshape(combined, data.shape));
}
