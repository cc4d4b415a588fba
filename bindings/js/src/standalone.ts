// The package as one script with all that it needs, which is also the worker of env.wasm.proxy.
import { serveIfProxy } from "./proxy/worker.js";

serveIfProxy();

export * from "./index.js";
export { default } from "./index.js";
