// Gives tasks to worker.js. Each provider has a worker of its own, so one that hangs holds up no other.
// A worker is never ended to cancel a task: its successor would need the network.

/** Tenon's messages are written for programmers, so a visitor gets these, by the error's code. */
const EXPLANATIONS = {
  download: "a part of this page cannot be downloaded. Check your connection.",
  unavailable: "this browser does not offer it on this device.",
  memory: "there is not enough memory.",
  device: "the device has failed.",
};

const workers = new Map();
let lastId = 0;

/** Any other message is about the visitor's model. The advice in its final brackets is for code. */
function failure({ code, message }) {
  console.warn(message);
  const fact = message.replace(/ \([^()]*\)$/, "");
  const advice = code === "file" ? " Choose the model and its data together." : "";
  return Object.assign(new Error(EXPLANATIONS[code] ?? `${fact}.${advice}`), { code });
}

function startWorker(provider) {
  const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  const waiting = new Map();
  worker.onmessage = ({ data }) => {
    waiting.get(data.id)(data);
    waiting.delete(data.id);
  };
  worker.onerror = ({ message = "worker.js cannot be loaded" }) => {
    worker.terminate();
    workers.delete(provider);
    waiting.forEach((settle) => settle({ error: { code: "download", message } }));
  };
  workers.set(provider, { worker, waiting });
  return { worker, waiting };
}

/** It rejects as soon as `signal` aborts, whatever the worker is doing. */
export function perform(provider, task, values = {}, signal = undefined) {
  const { worker, waiting } = workers.get(provider) ?? startWorker(provider);
  const id = ++lastId;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => {
      worker.postMessage({ id });
      reject(signal.reason);
    };
    signal?.addEventListener("abort", abort);
    waiting.set(id, ({ result, error }) => {
      signal?.removeEventListener("abort", abort);
      if (!error) {
        resolve(result);
      } else if (!signal?.aborted) {
        reject(failure(error));
      }
    });
    worker.postMessage({ id, task, values: { provider, ...values } });
  });
}

/** Waits for a promise, but no longer than that. */
export function atMost(milliseconds, promise) {
  return Promise.race([promise, new Promise((resolve) => setTimeout(resolve, milliseconds))]);
}
