// Fetches and starts the module, once.
import { env } from "../env.js";
import { fetchChecked, hostRead, nodeFiles } from "../files.js";
import { bytesOf } from "../host-values.js";
import { hostLog, log } from "../log.js";
import { hostProfile } from "../profile.js";
import { gpuImports } from "../webgpu/layer.js";
import { mlImports } from "../webnn/layer.js";
import type { Exports } from "./abi.js";
import { moduleSources } from "./assets.js";
import { messageOf, TenonError } from "./error.js";
import { setExports } from "./heap.js";
import { hostReadReal } from "./numbers.js";
import { withSharing } from "./sharing.js";
import { spawner, threadCount } from "./threads.js";

/** In pages of 64 KiB. core/CMakeLists.txt has the same. */
const MEMORY_LIMITS = { initial: 48, maximum: 65535 };

/** Of the wasm provider, once the module has started. */
export let threads = 1;

async function compile(source: string | URL | BufferSource): Promise<WebAssembly.Module> {
  const fromBytes = (bytes: BufferSource): Promise<WebAssembly.Module> =>
    WebAssembly.compile(threads > 1 ? withSharing(bytesOf(bytes), true) : bytes);
  if (typeof source !== "string" && !(source instanceof URL)) {
    return fromBytes(source);
  }
  const path = nodeFiles()?.pathOf(source);
  if (path) {
    return fromBytes(await nodeFiles()!.read(path));
  }
  const response = await fetchChecked(source);
  return threads === 1 && response.headers.get("content-type") === "application/wasm"
    ? WebAssembly.compileStreaming(response)
    : fromBytes(await response.arrayBuffer());
}

/** Shared memory is reserved in full, which a phone may refuse. */
function sharedMemory(): WebAssembly.Memory | undefined {
  try {
    return new WebAssembly.Memory({ ...MEMORY_LIMITS, shared: true });
  } catch (error) {
    log("warning", `wasm has one thread, for want of shared memory: ${messageOf(error)}`);
    return undefined;
  }
}

async function start(): Promise<void> {
  const { plain: source, relaxed } = moduleSources();
  const isCompiled = source instanceof WebAssembly.Module;
  const wanted = isCompiled ? 1 : threadCount();
  const shared = wanted > 1 ? sharedMemory() : undefined;
  threads = shared ? wanted : 1;
  const faster = relaxed ? await compile(relaxed).catch(() => undefined) : undefined;
  const module = isCompiled ? source : (faster ?? (await compile(source)));
  const memory = shared ?? new WebAssembly.Memory(MEMORY_LIMITS);
  const instance = await WebAssembly.instantiate(module, {
    env: { memory },
    host: {
      now: () => performance.now(),
      random: () => crypto.getRandomValues(new Uint32Array(1))[0],
      log: hostLog,
      profile: hostProfile,
      read: hostRead,
      readReal: hostReadReal,
      spawn: spawner(module, memory),
    },
    math: Math as unknown as WebAssembly.ModuleImports,
    gpu: gpuImports,
    ml: mlImports,
  });
  const exports = instance.exports as unknown as Exports;
  exports._initialize();
  setExports(exports);
  env.wasm.numThreads = threads;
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
