// Times the visitor's own model on each provider, with inputs whose free sizes the visitor sets.
import { report } from "./activity.js";
import { byId, fromTemplate } from "./elements.js";
import { examined, providers } from "./providers.js";
import { atMost, perform } from "./tasks.js";
import { timesOf } from "./times.js";

/** Providers take turns, so as not to slow each other down. One may keep the rest waiting so long. */
const TURN_MS = 20_000;

/** Guesses: a batch of one, a colour picture of a common size, or a short text. */
function likelySize(name, axis, rank) {
  if (axis === 0 || /batch/i.test(name)) {
    return 1;
  }
  const isPicture = rank === 4 && !/seq|past|len/i.test(name);
  return isPicture ? (axis === 1 ? 3 : 224) : 16;
}

/** Gives a function that reads the field. Those of one label are one field. */
function addField(fields, label, properties) {
  if (!fields.has(label)) {
    const element = fromTemplate("field", label);
    fields.set(label, Object.assign(element.lastElementChild, properties));
    byId("fields").append(element);
  }
  return () => fields.get(label).valueAsNumber;
}

/** Gives a function that describes the input as the form has it then. */
function addInput(fields, { name, type, shape }) {
  const labels = shape.map((size, axis) => (size === "" ? `${name}, axis ${axis}` : size));
  const sizes = labels.map((label, axis) =>
    typeof label === "number"
      ? () => label
      : addField(fields, label, { min: 0, value: likelySize(label, axis, shape.length) }),
  );
  const fill = /int|bool/.test(type) && addField(fields, `Each value of ${name}`, { value: 1 });
  const form = `${type} [${shape.map((size) => (size === "" ? "?" : size)).join(", ")}]`;
  byId("ports").append(fromTemplate("place", name, form));
  return () => ({ name, type, dims: sizes.map((size) => size()), fill: fill && fill() });
}

/** `files` are the model and then its external data. Gives what `showModel` takes. */
export async function readModel(files) {
  const { name } = files[0];
  const ports = await perform("wasm", "inspect", { files }).catch(({ message }) => {
    throw new Error(`${name} cannot be run: ${message}`);
  });
  const odd = ports.find(({ isTensor }) => !isTensor);
  if (odd) {
    throw new Error(`This page makes up only tensors, and the input ${odd.name} is none.`);
  }
  return { name, files, ports };
}

async function runTrial({ name, title }, article, values, signal) {
  const note = article.lastElementChild;
  note.textContent = "Running…";
  try {
    note.replaceWith(timesOf(await perform(name, "timeModel", values, signal)));
    return true;
  } catch ({ message }) {
    note.textContent = signal.aborted ? "Cancelled." : `It fails on ${title}: ${message}`;
    return false;
  }
}

async function timeOnEach({ name, files }, inputs, signal) {
  report("Getting ready…");
  await examined;
  signal.throwIfAborted();
  const articles = new Map(providers.map((each) => [each, fromTemplate("trial", each.title)]));
  const isUsable = ({ state }) => state && state !== "absent";
  const usable = providers.filter(isUsable);
  usable.sort((a, b) => (a.state === "slow") - (b.state === "slow"));
  const others = providers.filter((each) => !isUsable(each));
  for (const each of others) {
    articles.get(each).lastElementChild.textContent = `${each.note.textContent}.`;
  }
  byId("trials").replaceChildren(...[...usable, ...others].map((each) => articles.get(each)));
  const trials = [];
  for (const [at, each] of usable.entries()) {
    if (!signal.aborted) {
      report(`Timing ${name} on ${each.title}…`, at / usable.length);
    }
    trials.push(runTrial(each, articles.get(each), { files, inputs }, signal));
    await atMost(TURN_MS, trials.at(-1));
  }
  const hasRun = (await Promise.all(trials)).includes(true);
  signal.throwIfAborted();
  report(hasRun ? `Timed ${name}.` : `${name} does not run on these inputs.`);
}

/** Fills the form, and gives the job that times the model with what the form has. */
export function showModel(model) {
  byId("model-name").textContent = model.name;
  ["ports", "fields", "trials"].forEach((id) => byId(id).replaceChildren());
  const fields = new Map();
  const readers = model.ports.map((port) => addInput(fields, port));
  const readInputs = () => readers.map((read) => read());
  return (signal) => timeOnEach(model, readInputs(), signal);
}
