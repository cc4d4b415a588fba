// Turns `executionProviders` into the core's contexts.
import type { InferenceSession } from "onnxruntime-common";

import type { Accelerator } from "./accelerator.js";
import { ContextOptions, type Pointer } from "./core/abi.js";
import { TenonError } from "./core/error.js";
import { c, type Scratch } from "./core/heap.js";
import { threads } from "./core/load.js";
import { log } from "./log.js";
import { openRealGpu, openWebGpu } from "./webgpu/provider.js";
import { openWebNn } from "./webnn/provider.js";

type Config = InferenceSession.ExecutionProviderConfig;

/** Each throws a TenonError with the code "unavailable" where it is. */
const OPENERS = new Map<string, (options: object) => Promise<Accelerator>>([
  ["webnn", openWebNn],
  ["webgpu", openWebGpu],
]);

export interface Providers {
  /** In order of preference. */
  contexts: Pointer[];
  accelerators: Accelerator[];
}

/** The package's name for one of the core's providers. */
export function providerName(name: string): string {
  return name === "cpu" ? "wasm" : name;
}

function addWasm(providers: Providers, scratch: Scratch): void {
  const cpu = scratch.string("cpu");
  // The context has the threads, which are never stopped.
  const options = scratch.struct(ContextOptions, { threads, keepAlive: true });
  const context = scratch.made((result) => c.tenon_context_default(cpu, options, result));
  scratch.defer(() => c.tenon_context_release(context));
  providers.contexts.push(context);
}

/** Gives the reason if the provider is unavailable. */
async function addAccelerator(
  name: string,
  open: () => Promise<Accelerator>,
  providers: Providers,
  scratch: Scratch,
): Promise<string | undefined> {
  try {
    const accelerator = await open();
    scratch.defer(() => accelerator.release());
    providers.contexts.push(accelerator.context);
    providers.accelerators.push(accelerator);
    return undefined;
  } catch (error) {
    if (error instanceof TenonError && error.code === "unavailable") {
      return `provider ${name} is unavailable: ${error.message}`;
    }
    throw error;
  }
}

function openByName(name: string, options: object): Promise<Accelerator> {
  const open = OPENERS.get(name);
  if (!open) {
    const known = [...OPENERS.keys(), "wasm"].join(", ");
    throw new TenonError("unavailable", `there is no such provider; the providers are ${known}`);
  }
  return open(options);
}

/**
 * They stay open as long as `scratch`. As in onnxruntime-web, wasm takes the nodes that the listed
 * ones decline, but it does not stand in when none of those is available.
 */
export async function openProviders(
  configs: readonly Config[],
  isStrict: boolean,
  scratch: Scratch,
): Promise<Providers> {
  const given: unknown = configs;
  if (!Array.isArray(given)) {
    throw new TypeError("executionProviders must be an array");
  }
  const providers: Providers = { contexts: [], accelerators: [] };
  const reasons = [];
  for (const config of isStrict ? configs.slice(0, 1) : configs) {
    const options = typeof config === "string" ? { name: config } : config;
    const name = providerName(options.name);
    if (name === "wasm") {
      addWasm(providers, scratch);
      continue;
    }
    const reason = await addAccelerator(name, () => openByName(name, options), providers, scratch);
    if (reason) {
      reasons.push(reason);
    }
  }
  if (configs.length === 0) {
    const reason = await addAccelerator("webgpu", openRealGpu, providers, scratch);
    log("info", reason ?? "the session runs on webgpu");
  } else if (providers.contexts.length === 0) {
    throw new TenonError("unavailable", reasons.join("; "));
  }
  reasons.forEach((reason) => log("warning", `${reason}; skipping it`));
  addWasm(providers, scratch);
  return providers;
}
