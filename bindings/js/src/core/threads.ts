// The threads of the wasm provider: how many there are, and the workers that core/threads.c asks for.
import { env } from "../env.js";
import { log } from "../log.js";
import type { Pointer } from "./abi.js";
import { messageOf } from "./error.js";
import { type Helper, nodeModule, startWorker } from "./workers.js";

const MOST_BY_DEFAULT = 4;

/** It is text, so that no bundler has to find it. The thread returns only if it traps. */
const SCRIPT = `
function run({ module, memory, thread, stackTop, locals }) {
  const imports = { env: { memory }, math: Math, host: { now: () => performance.now() } };
  for (const each of WebAssembly.Module.imports(module)) {
    (imports[each.module] ??= {})[each.name] ??= () => { throw new Error("a thread called " + each.name); };
  }
  const c = new WebAssembly.Instance(module, imports).exports;
  c.__stack_pointer.value = stackTop;
  c.__wasm_init_tls(locals);
  try { c.js_thread_run(thread); } finally { c.js_thread_trapped(); }
}
const port = globalThis.process?.getBuiltinModule?.("node:worker_threads").parentPort;
port ? port.on("message", run) : (self.onmessage = ({ data }) => run(data));`;

/** A browser may end a worker that nothing refers to. */
const workers: Helper[] = [];

/** What `env.wasm.numThreads` asks for and this place allows. The default is onnxruntime-web's. */
export function threadCount(): number {
  const system = nodeModule("node:os");
  const canShare = Boolean(system) || globalThis.crossOriginIsolated;
  const { numThreads = 0 } = env.wasm;
  if (!Number.isInteger(numThreads) || numThreads < 1) {
    const cores = canShare ? (system?.availableParallelism() ?? navigator.hardwareConcurrency) : 1;
    return Math.min(Math.ceil(cores / 2), MOST_BY_DEFAULT);
  }
  if (numThreads > 1 && !canShare) {
    log("warning", "wasm has one thread, since more need a page with cross-origin isolation");
  }
  return canShare ? numThreads : 1;
}

function onError(reason: string): void {
  log("warning", `wasm goes on without one of its threads: ${reason}`);
}

/** Gives the module's import. Nothing waits for a worker, so one that fails only costs speed. */
export function spawner(module: WebAssembly.Module, memory: WebAssembly.Memory) {
  return (thread: Pointer, stackTop: Pointer, locals: Pointer): void => {
    try {
      const worker = startWorker({ text: SCRIPT }, "tenon-thread", { onError });
      workers.push(worker);
      worker.postMessage({ module, memory, thread, stackTop, locals });
    } catch (error) {
      onError(messageOf(error));
    }
  };
}
