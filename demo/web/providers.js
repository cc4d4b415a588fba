// Finds out which providers work here, and lets the visitor choose one.
import { byId, fromTemplate } from "./elements.js";
import { atMost, perform } from "./tasks.js";

/** How long a better provider is waited for, once WebAssembly has answered. */
const GRACE_MS = 2000;

/** Best first. `state` becomes "ready", "slow", "absent", or "failed", which may pass. */
export const providers = [
  { name: "webgpu", title: "WebGPU", device: "The GPU", isOffered: "gpu" in navigator },
  { name: "webnn", title: "WebNN", device: "The browser's choice", isOffered: "ml" in navigator },
  { name: "wasm", title: "WebAssembly", device: "The CPU", isOffered: true },
];

export function titleOf(name) {
  return providers.find((provider) => provider.name === name)?.title ?? name;
}

function addChoice(provider) {
  const label = fromTemplate("provider");
  const [input, heading, note] = label.children;
  input.value = provider.name;
  heading.textContent = provider.title;
  byId("providers").append(label);
  Object.assign(provider, { input, note });
}

/** Gives its state, and a note on it. */
async function examine({ name, device, isOffered }) {
  if (!isOffered) {
    return ["absent", "Not in this browser"];
  }
  try {
    const info = await perform(name, "describe");
    if (name !== "webgpu") {
      return ["ready", device];
    }
    return info.isSoftware
      ? ["slow", "A GPU in software, so it is slow"]
      : ["ready", `${device}: ${info.device}`];
  } catch ({ code }) {
    return code === "unavailable" && name !== "wasm"
      ? ["absent", "Not on this device"]
      : ["failed", "It did not start"];
  }
}

async function offer(provider) {
  [provider.state, provider.note.textContent] = await examine(provider);
  provider.input.disabled = provider.state === "absent";
}

async function chooseBest() {
  providers.forEach(addChoice);
  const answers = providers.map(offer);
  const isReady = ({ state }) => state === "ready";
  await answers.at(-1);
  await atMost(GRACE_MS, Promise.all(answers));
  for (const { note } of providers.filter(({ state }) => !state)) {
    note.textContent = "No answer so far";
  }
  if (!providers.some(({ input }) => input.checked)) {
    (providers.find(isReady) ?? providers.at(-1)).input.checked = true;
  }
}

/** Resolves once each provider has answered, or has had its time. */
export const examined = chooseBest();

export async function chosenProvider() {
  const isChosen = ({ input }) => input.checked;
  if (!providers.some(isChosen)) {
    await examined;
  }
  return providers.find(isChosen);
}
