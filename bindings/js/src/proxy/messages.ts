// What passes between a page and the worker that runs its sessions.
import type { Tensor } from "onnxruntime-common";

import type { Facts, Manner, Outcome } from "../backend.js";
import type { ModuleSources } from "../core/assets.js";
import { type ErrorCode, messageOf, TenonError } from "../core/error.js";
import type { NodePlacement, ProviderInfo } from "../describe.js";
import type { Env } from "../env.js";
import type { FileSource } from "../files.js";
import type { Fetches, LoadProgress, SessionOptions } from "../options.js";
import type { Value, ValueMap } from "../types.js";

export const WORKER_NAME = "tenon-proxy";

/** The part of `env` that the worker needs. */
export interface Settings {
  top: Pick<Env, "logLevel" | "debug">;
  wasm: Pick<Env["wasm"], "numThreads">;
  webgpu: GPURequestAdapterOptions;
  tenon: Pick<Env["tenon"], "settings">;
  modules: ModuleSources;
}

/** A session goes by the id of the request that created it. */
export type Request =
  | { kind: "create"; settings: Settings; source: FileSource; options: SessionOptions }
  | { kind: "run"; session: number; feeds: ValueMap; fetches: Fetches; manner: Manner }
  | { kind: "release"; session: number };

export type Order = { id: number } & (Request | { kind: "cancel" });

export interface Status {
  nodes: NodePlacement[];
  providers: ProviderInfo[];
}

export interface Results {
  create: { session: number; facts: Facts; numThreads: number | undefined };
  run: Outcome;
  release: undefined;
}

export interface Failure {
  name: string;
  message: string;
  code?: ErrorCode;
}

export type Answer = { id: number } & (
  | { result: Results[keyof Results] }
  | { failure: Failure }
  | { progress: LoadProgress }
  | { status: Status }
);

export function failureOf(error: unknown): Failure {
  const { name, code } = error as TenonError;
  return { name, code, message: messageOf(error) };
}

export function errorOf({ name, code, message }: Failure): Error {
  if (name === "TenonError") {
    return new TenonError(code!, message);
  }
  return name === "TypeError"
    ? new TypeError(message)
    : Object.assign(new Error(message), { name });
}

/** The values with each tensor changed, also in sequences. What is no tensor stays as it is. */
export function mapTensors(
  values: ValueMap,
  change: (tensor: Tensor, name: string) => object,
): ValueMap {
  const mapped = (value: unknown, name: string): unknown => {
    if (Array.isArray(value)) {
      return value.map((item) => mapped(item, name));
    }
    return (value as Partial<Tensor> | null)?.type ? change(value as Tensor, name) : value;
  };
  return Object.fromEntries(
    Object.entries(values).map(([name, value]) => [name, mapped(value, name) as Value]),
  );
}
