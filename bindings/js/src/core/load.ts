// Fetches and starts the module, once.
import { env } from "../env.js";
import { fetchChecked, hostRead, nodeFiles } from "../files.js";
import { hostLog } from "../log.js";
import { hostProfile } from "../profile.js";
import { gpuImports } from "../webgpu/layer.js";
import { mlImports } from "../webnn/layer.js";
import type { Exports } from "./abi.js";
import { messageOf, TenonError } from "./error.js";
import { setExports } from "./heap.js";

async function compile(): Promise<WebAssembly.Module> {
  const source = env.tenon.wasm ?? new URL("./tenon.wasm", import.meta.url);
  if (typeof source !== "string" && !(source instanceof URL)) {
    return "byteLength" in source ? WebAssembly.compile(source as BufferSource) : source;
  }
  const path = nodeFiles()?.pathOf(source);
  if (path) {
    return WebAssembly.compile(await nodeFiles()!.read(path));
  }
  const response = await fetchChecked(source);
  return response.headers.get("content-type") === "application/wasm"
    ? WebAssembly.compileStreaming(response)
    : WebAssembly.compile(await response.arrayBuffer());
}

async function start(): Promise<void> {
  const instance = await WebAssembly.instantiate(await compile(), {
    host: {
      now: () => performance.now(),
      random: () => crypto.getRandomValues(new Uint32Array(1))[0],
      log: hostLog,
      profile: hostProfile,
      read: hostRead,
    },
    gpu: gpuImports,
    ml: mlImports,
  });
  const exports = instance.exports as unknown as Exports;
  exports._initialize();
  setExports(exports);
}

let started: Promise<void> | undefined;

export function loadCore(): Promise<void> {
  started ??= start().catch((cause: unknown) => {
    started = undefined;
    const message = `tenon.wasm cannot be loaded (set env.tenon.wasm to its URL): ${messageOf(cause)}`;
    throw new TenonError("unavailable", message, { cause });
  });
  return started;
}
