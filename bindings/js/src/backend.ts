// What a session needs of the place where it runs: this thread (local.ts), or a worker (proxy/).
import type { InferenceSession } from "onnxruntime-common";

import { TenonError } from "./core/error.js";
import type { NodePlacement, ProviderInfo } from "./describe.js";
import type { Fetches, RunOptions } from "./options.js";
import type { KernelProfile } from "./profile.js";
import type { ValueMap } from "./types.js";

/** What never changes about a session. */
export interface Facts {
  inputMetadata: readonly InferenceSession.ValueMetadata[];
  outputMetadata: readonly InferenceSession.ValueMetadata[];
  hasWebGpu: boolean;
  canProfile: boolean;
}

/** The caller's own object, since it may set `terminate` during the run. */
export type Stop = Pick<RunOptions, "signal" | "terminate">;

export interface Manner {
  isProfiled?: boolean;
  onlyIfPrepared?: boolean;
  /** The run is only planned and compiled, and gives no values. */
  isDry?: boolean;
}

export interface Outcome {
  values: ValueMap;
  /** If the run was profiled. */
  kernels: KernelProfile[] | undefined;
  /** From the run's start to its end. */
  durationMs: number;
}

export interface Backend {
  readonly facts: Facts;
  readonly nodes: NodePlacement[];
  readonly providers: ProviderInfo[];
  /** It copies the inputs on the CPU before it returns. */
  run(feeds: ValueMap, fetches: Fetches, stop: Stop, manner: Manner): Promise<Outcome>;
  /** No run is in flight. */
  release(): void | Promise<void>;
}

export function isStopped({ signal, terminate }: Stop): boolean {
  return Boolean(terminate || signal?.aborted);
}

export function checkGoing(stop: Stop): void {
  if (isStopped(stop)) {
    throw new TenonError("cancelled", "the run was cancelled");
  }
}

/** Has the listener called when the signal aborts, and gives a function that ends this. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  const own = (): void => listener();
  signal?.addEventListener("abort", own);
  return () => signal?.removeEventListener("abort", own);
}
