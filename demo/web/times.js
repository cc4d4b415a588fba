// Shows a run's times, where its nodes ran, and its kernels.
import { fromTemplate } from "./elements.js";
import { titleOf } from "./providers.js";

const TIMES = { steady: "A steady run", first: "The first run", load: "Loading" };
/** The places of nodes that are no providers. */
const PLACES = { host: "worked out ahead", unused: "not needed", null: "not reached" };
/** With more kernels than these, the longest come first. */
const MOST_IN_ORDER = 12;
const MOST_KERNELS = 200;

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function format(milliseconds) {
  const [value, unit] = milliseconds < 1000 ? [milliseconds, "ms"] : [milliseconds / 1000, "s"];
  return `${value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0)} ${unit}`;
}

function millisecondsOf({ startTime, endTime }) {
  return (endTime - startTime) / 1e6;
}

function operatorsOf(nodes) {
  return [...new Set(nodes.map(({ opType }) => opType))];
}

/** A line for each place, and for each reason that the nodes have for being there. */
function placementOf(nodes) {
  const groups = Map.groupBy(nodes, ({ place, reason }) => `${place} ${reason}`);
  return [...groups.values()]
    .sort((a, b) => b.length - a.length)
    .map((group) => {
      const [{ place, reason }] = group;
      const where = `${counted(group.length, "node")} ${PLACES[place] ?? `on ${titleOf(place)}`}`;
      return fromTemplate("place", where, reason && `${operatorsOf(group).join(", ")} (${reason})`);
    });
}

function rowOf(record, total, longest) {
  const row = fromTemplate("kernel");
  const [name, output, provider, time, share] = row.cells;
  const milliseconds = millisecondsOf(record);
  name.querySelector("strong").textContent = record.kernel;
  name.querySelector("small").textContent = operatorsOf(record.nodes).join(" + ");
  name.title = record.nodes.map((node) => node.name).join("\n");
  output.textContent = record.outputs.at(0)?.dims.join(" × ") ?? "";
  provider.textContent = titleOf(record.provider);
  time.textContent = format(milliseconds);
  share.querySelector("span").textContent = `${Math.round((100 * milliseconds) / total || 0)}%`;
  share.querySelector("i").style.width = `${(100 * milliseconds) / longest || 0}%`;
  return row;
}

/** Gives the rows, and a summary. */
function profileOf(kernels) {
  const byTime = kernels.toSorted((a, b) => millisecondsOf(b) - millisecondsOf(a));
  const total = kernels.reduce((sum, record) => sum + millisecondsOf(record), 0);
  const shown = kernels.length > MOST_IN_ORDER ? byTime.slice(0, MOST_KERNELS) : kernels;
  const cut = shown.length < kernels.length ? ` These are the ${shown.length} longest.` : "";
  return [
    shown.map((record) => rowOf(record, total, millisecondsOf(byTime[0]))),
    `${counted(kernels.length, "kernel")}, ${format(total)} in all.${cut}`,
  ];
}

/** `measured` has some of `TIMES`, the `nodes`, and the `kernels` if the device can time them. */
export function timesOf(measured, remark = "") {
  const { nodes, kernels } = measured;
  const element = fromTemplate("times");
  const part = (selector) => element.querySelector(selector);
  for (const [name, title] of Object.entries(TIMES).filter(([each]) => each in measured)) {
    part("dl").append(fromTemplate("time", title, format(measured[name])));
  }
  const [rows, summary] = kernels ? profileOf(kernels) : [[], "This device cannot time kernels."];
  part(".placement").append(...placementOf(nodes));
  part("tbody").append(...rows);
  part(".note").textContent = `${summary} ${remark}`;
  return element;
}
