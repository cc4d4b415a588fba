// The options of sessions and runs, and the reading of the overloaded arguments that hold them.
import type { InferenceSession, Tensor } from "onnxruntime-common";

import { withFilesBeside } from "./beside.js";
import type { Model } from "./engine.js";
import { type Contents, type FileSource, openFile } from "./files.js";
import type { KernelProfile } from "./profile.js";

/** Of the model and its external data together, in bytes. */
export interface LoadProgress {
  loaded: number;
  /** Undefined while the size of any file is unknown. */
  total: number | undefined;
}

/** Those of onnxruntime-web. The ones that tune its own workings are accepted, and do nothing. */
export interface SessionOptions extends InferenceSession.SessionOptions {
  /** Fail unless the first provider is available and takes every node. */
  strict?: boolean;
  /** The bytes that a run's tensors may take at once. The default is 16 GiB. */
  memoryLimit?: number;
  /** The iterations that all of a run's loops may take together; by default a million. */
  loopLimit?: number;
  /** The opset to run a model as, if its own is later than Tenon knows. By default it is refused. */
  assumedOpset?: number;
  /** With "float16", WebGPU's matrix units round the operands of a float32 model's products. */
  precision?: "float32" | "float16";
  /** Called as the files arrive. */
  onProgress?: (progress: LoadProgress) => void;
  /** Makes `create` reject, and ends its downloads. */
  signal?: AbortSignal;
}

export interface RunOptions extends InferenceSession.RunOptions {
  /**
   * Times this run's kernels, on every provider. It is called before `run` resolves. On a GPU device
   * without the feature timestamp-query, the run rejects.
   */
  onProfile?: (kernels: KernelProfile[]) => void;
  /** Stops the run between two kernels. Work that a device has been given still finishes. */
  signal?: AbortSignal;
  /** Reject with the code "unprepared", rather than plan or wait for a kernel to compile. */
  onlyIfPrepared?: boolean;
}

/** The outputs wanted, each with the caller's tensor for it if there is one. */
export type Fetches = Map<string, Tensor | null>;

function optionsFrom<Options extends object>(value: unknown): Partial<Options> {
  if (value !== undefined && (typeof value !== "object" || value === null)) {
    throw new TypeError("the options must be an object");
  }
  return value ?? {};
}

/** They are `options`, or else `byteOffset`, maybe `byteLength`, and `options`. */
export function readCreateArguments(
  source: FileSource,
  rest: unknown[],
): [FileSource, SessionOptions] {
  const [offset, length] = rest;
  if (typeof offset !== "number") {
    return [source, optionsFrom(offset)];
  }
  if (typeof source !== "object" || !("byteLength" in source) || ArrayBuffer.isView(source)) {
    throw new TypeError("only an ArrayBuffer takes an offset");
  }
  return typeof length === "number"
    ? [new Uint8Array(source, offset, length), optionsFrom(rest[2])]
    : [new Uint8Array(source, offset), optionsFrom(length ?? rest[2])];
}

export function isStrict(options: SessionOptions): boolean {
  const session = options.extra?.session as Record<string, unknown> | undefined;
  return options.strict ?? ["1", 1, true].includes(session?.disable_cpu_ep_fallback as string);
}

function readLimit(options: SessionOptions, name: "memoryLimit" | "loopLimit"): number {
  const limit = Math.min(options[name] ?? 0, Number.MAX_SAFE_INTEGER);
  if (!Number.isInteger(limit) || limit < 0) {
    throw new TypeError(`${name} must be a whole number that is not negative`);
  }
  return limit;
}

function readOpset({ assumedOpset = 0 }: SessionOptions): number {
  if (assumedOpset !== (assumedOpset | 0)) {
    throw new TypeError("assumedOpset must be the number of an opset");
  }
  return assumedOpset;
}

/** As a tenon_type. */
function readPrecision({ precision = "float32" }: SessionOptions): number {
  if (precision !== "float32" && precision !== "float16") {
    throw new TypeError('precision must be "float32" or "float16"');
  }
  return precision === "float16" ? 10 : 1;
}

export function externalFiles(options: SessionOptions): [path: string, data: FileSource][] {
  return (options.externalData ?? []).map((file) =>
    typeof file === "string" ? [file, file] : [file.path, file.data],
  );
}

/** Gives a function that opens files, and reports their progress as one. */
function opener({ signal, onProgress }: SessionOptions): (source: FileSource) => Promise<Contents> {
  const parts: LoadProgress[] = [];
  const sum = (key: keyof LoadProgress): number =>
    parts.reduce((bytes, part) => bytes + (part[key] ?? NaN), 0);
  return async (source) => {
    const at = parts.push({ loaded: 0, total: undefined }) - 1;
    const report = (loaded: number, total: number | undefined): void => {
      const isNew = loaded !== parts[at].loaded || total !== parts[at].total;
      parts[at] = { loaded, total };
      if (isNew && !signal?.aborted) {
        const whole = sum("total");
        onProgress?.({ loaded: sum("loaded"), total: isNaN(whole) ? undefined : whole });
      }
    };
    const contents = await openFile(source, { signal, onProgress: report });
    report(contents.size, contents.size);
    return contents;
  };
}

export async function readModel(source: FileSource, options: SessionOptions): Promise<Model> {
  const open = opener(options);
  const [contents, ...files] = await Promise.all([
    open(source),
    ...externalFiles(options).map(async ([path, data]) => [path, await open(data)] as const),
  ]);
  return {
    contents,
    files: await withFilesBeside(source, contents, new Map(files), open),
    dims: { ...options.freeDimensionOverrides },
    isStrict: isStrict(options),
    assumedOpset: readOpset(options),
    precision: readPrecision(options),
    limits: {
      memoryLimit: readLimit(options, "memoryLimit"),
      loopLimit: readLimit(options, "loopLimit"),
    },
  };
}

/** They are `options`, or else `fetches` and `options`. */
export function readRunArguments(
  outputs: readonly string[],
  [first, second]: unknown[],
): [Fetches, RunOptions] {
  if (Array.isArray(first)) {
    if (first.length === 0 || !first.every((name) => typeof name === "string")) {
      throw new TypeError("the fetches must be one or more names of outputs");
    }
    return [new Map(first.map((name) => [name, null])), optionsFrom(second)];
  }
  const entries = Object.entries<unknown>(optionsFrom(first));
  const isFetch = ([name, value]: [string, unknown]): boolean =>
    value === null ? outputs.includes(name) : typeof value === "object" && "dims" in value;
  if (entries.some(isFetch)) {
    return [new Map(entries as [string, Tensor | null][]), optionsFrom(second)];
  }
  return [
    new Map(outputs.map((name) => [name, null])),
    optionsFrom(second ?? first), // not a copy, since `terminate` may be set during the run
  ];
}
