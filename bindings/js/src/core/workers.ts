// Workers, of the web's kind or of Node's.
import { nodeFiles } from "../files.js";
import { messageOf } from "./error.js";

export interface Port {
  postMessage(message: unknown, transfer?: Transferable[]): void;
}

export interface Helper extends Port {
  terminate(): unknown;
}

interface NodeModules {
  "node:os": { availableParallelism(): number };
  "node:worker_threads": {
    Worker: new (
      script: string,
      options: object,
    ) => Helper & { on(event: string, listener: (value: never) => void): void; unref(): void };
    workerData: unknown;
    parentPort: MessagePort;
  };
}

export function nodeModule<Name extends keyof NodeModules>(
  name: Name,
): NodeModules[Name] | undefined {
  const { process } = globalThis as { process?: { getBuiltinModule(name: string): unknown } };
  return nodeFiles() && (process!.getBuiltinModule(name) as NodeModules[Name]);
}

export interface Listeners {
  onMessage?: (message: never) => void;
  /** The worker could not start, or has ended with an error. */
  onError: (reason: string) => void;
}

export type Script = { text: string } | { url: string; type: WorkerType };

function startInNode(script: Script, name: string, { onMessage, onError }: Listeners): Helper {
  const { Worker } = nodeModule("node:worker_threads")!;
  const options = { workerData: name, execArgv: [], eval: "text" in script };
  const worker = new Worker(
    "text" in script ? script.text : nodeFiles()!.pathOf(script.url)!,
    options,
  );
  worker.on("message", (message) => onMessage?.(message));
  worker.on("error", (error) => onError(messageOf(error)));
  worker.unref();
  return worker;
}

function urlOf(script: Script): string {
  if ("text" in script) {
    return URL.createObjectURL(new Blob([script.text], { type: "text/javascript" }));
  }
  // A worker's own script must be of the page's origin, but what that imports need not be.
  const url = JSON.stringify(script.url);
  return new URL(script.url).origin === location.origin
    ? script.url
    : urlOf({ text: script.type === "module" ? `import ${url}` : `importScripts(${url})` });
}

function startInPage(script: Script, name: string, { onMessage, onError }: Listeners): Helper {
  const worker = new Worker(urlOf(script), {
    name,
    type: "type" in script ? script.type : "classic",
  });
  worker.onmessage = ({ data }) => onMessage?.(data as never);
  worker.onerror = (event) => {
    event.preventDefault();
    onError(event.message || "its script cannot be loaded");
  };
  return worker;
}

/** It may also fail at once, by throwing. In Node, a worker does not keep the process alive. */
export function startWorker(script: Script, name: string, listeners: Listeners): Helper {
  return (nodeFiles() ? startInNode : startInPage)(script, name, listeners);
}

/** The port to the parent, if this is the worker that was started under this name. */
export function parentOf(name: string): MessagePort | undefined {
  const node = nodeModule("node:worker_threads");
  if (node) {
    return node.workerData === name ? node.parentPort : undefined;
  }
  const isNamed = "WorkerGlobalScope" in globalThis && self.name === name;
  return isNamed ? (self as unknown as MessagePort) : undefined;
}
