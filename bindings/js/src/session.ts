// The session, with the interface of onnxruntime-common's.
import {
  type InferenceSession as Common,
  TRACE,
  TRACE_EVENT_BEGIN,
  TRACE_EVENT_END,
} from "onnxruntime-common";

import { type Backend, onAbort } from "./backend.js";
import { TenonError } from "./core/error.js";
import type { NodePlacement, ProviderInfo } from "./describe.js";
import type { FileSource } from "./files.js";
import { LocalSession } from "./local.js";
import { log } from "./log.js";
import {
  readCreateArguments,
  readRunArguments,
  type RunOptions,
  type SessionOptions,
} from "./options.js";
import { type KernelProfile, printKernel, reportGpuProfile, wantsGpuProfile } from "./profile.js";
import { ProxySession, wantsProxy } from "./proxy/session.js";
import type { ValueMap } from "./types.js";

let traceCount = 0;

/** TRACE_FUNC_BEGIN finds its caller by name on the stack, and so does nothing once minified. */
async function traced<T>(name: string, work: () => Promise<T>): Promise<T> {
  const label = `InferenceSession.${name} ${++traceCount}`;
  TRACE("CPU", `FUNC_BEGIN::InferenceSession.${name}`);
  TRACE_EVENT_BEGIN(label);
  try {
    return await work();
  } finally {
    TRACE_EVENT_END(label);
    TRACE("CPU", `FUNC_END::InferenceSession.${name}`);
  }
}

/** An abort rejects at once, whatever is being awaited. A session that still comes is released. */
function openBackend(source: FileSource, options: SessionOptions): Promise<Backend> {
  const { signal } = options;
  return new Promise((resolve, reject) => {
    const cancel = (): void =>
      reject(new TenonError("cancelled", "the session was cancelled", { cause: signal?.reason }));
    if (signal?.aborted) {
      return cancel();
    }
    const stopListening = onAbort(signal, cancel);
    (wantsProxy() ? ProxySession : LocalSession)
      .create(source, options)
      .then((backend) => (signal?.aborted ? backend.release() : resolve(backend)))
      .catch(reject)
      .finally(stopListening);
  });
}

export class InferenceSession implements Common {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly Common.ValueMetadata[];
  readonly outputMetadata: readonly Common.ValueMetadata[];

  readonly #backend: Backend;
  readonly #runs = new Set<Promise<unknown>>();
  #released: Promise<void> | undefined;
  #gathered: KernelProfile[] | undefined;
  #hasWarned = false;

  private constructor(backend: Backend, { enableProfiling }: SessionOptions) {
    this.#backend = backend;
    this.#gathered = enableProfiling ? [] : undefined;
    this.inputMetadata = backend.facts.inputMetadata;
    this.outputMetadata = backend.facts.outputMetadata;
    this.inputNames = this.inputMetadata.map(({ name }) => name);
    this.outputNames = this.outputMetadata.map(({ name }) => name);
  }

  /**
   * The model is a URL, in Node also a path; or its bytes, which the caller may then reuse. With
   * `env.wasm.proxy` they are read until the promise settles.
   */
  static create(model: FileSource, options?: SessionOptions): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: SessionOptions,
  ): Promise<InferenceSession>;
  static create(first: FileSource, ...rest: unknown[]): Promise<InferenceSession> {
    return traced("create", async () => {
      const [source, options] = readCreateArguments(first, rest);
      return new InferenceSession(await openBackend(source, options), options);
    });
  }

  #checkAlive(): void {
    if (this.#released) {
      throw new TenonError("argument", "the session has been released");
    }
  }

  /**
   * Runs the model. Calls may overlap. Inputs on the CPU and images are copied at once; those on a
   * device must not be changed or destroyed until the promise settles.
   */
  run(feeds: Common.FeedsType, options?: RunOptions): Promise<Common.ReturnType>;
  run(
    feeds: Common.FeedsType,
    fetches: Common.FetchesType,
    options?: RunOptions,
  ): Promise<Common.ReturnType>;
  /** With sequences, as arrays; maps, as `Map`; and absent optionals, as null. */
  run(feeds: ValueMap, options?: RunOptions): Promise<ValueMap>;
  run(feeds: ValueMap, fetches: Common.FetchesType, options?: RunOptions): Promise<ValueMap>;
  run(feeds: ValueMap, ...rest: unknown[]): Promise<ValueMap> {
    return this.#track(traced("run", () => this.#run(feeds, rest, false)));
  }

  /**
   * Plans and compiles for a run with these arguments, of whose tensors only the types, the shapes
   * and the places matter. Nothing is written to them.
   */
  async prepare(feeds: ValueMap, fetches?: Common.FetchesType): Promise<void> {
    await this.#track(this.#run(feeds, [fetches], true));
  }

  #track(run: Promise<ValueMap>): Promise<ValueMap> {
    const ended: Promise<unknown> = Promise.allSettled([run]).then(() => this.#runs.delete(ended));
    this.#runs.add(ended);
    return run.then((values) => values); // a promise of its own, so that an ignored failure is seen
  }

  #wantsProfile(options: RunOptions): boolean {
    if (options.onProfile) {
      return true;
    }
    const { hasWebGpu, canProfile: isPossible } = this.#backend.facts;
    const isWanted = Boolean(this.#gathered) || (wantsGpuProfile() && hasWebGpu);
    if (isWanted && !isPossible && !this.#hasWarned) {
      this.#hasWarned = true;
      log("warning", "nothing is profiled: that takes a device with the feature timestamp-query");
    }
    return isWanted && isPossible;
  }

  async #run(feeds: ValueMap, rest: unknown[], isDry: boolean): Promise<ValueMap> {
    const [fetches, options] = readRunArguments(this.outputNames, rest);
    this.#checkAlive();
    if (typeof feeds !== "object" || (feeds as unknown) === null || Array.isArray(feeds)) {
      throw new TypeError("the feeds must be an object with a tensor for each input's name");
    }
    const outcome = await this.#backend.run(feeds, fetches, options, {
      isProfiled: this.#wantsProfile(options),
      onlyIfPrepared: Boolean(options.onlyIfPrepared),
      isDry,
    });
    if (outcome.kernels) {
      this.#report(outcome.kernels, performance.now() - outcome.durationMs, options);
    }
    return outcome.values;
  }

  #report(kernels: KernelProfile[], startMs: number, options: RunOptions): void {
    for (const kernel of kernels) {
      this.#gathered?.push(kernel);
      TRACE(
        kernel.provider === "wasm" ? "CPU" : "GPU",
        `${kernel.kernel}::${kernel.startTime}::${kernel.endTime}`,
      );
    }
    if (wantsGpuProfile()) {
      reportGpuProfile(kernels, startMs);
    }
    options.onProfile?.(kernels);
  }

  /** Lets the runs in flight end first. A second call does nothing more. */
  release(): Promise<void> {
    this.#released ??= Promise.all(this.#runs).then(() => this.#backend.release());
    return this.#released;
  }

  /** Gathers the kernels' times from here on. */
  startProfiling(): void {
    this.#gathered ??= [];
  }

  /** Prints the times that were gathered, and stops. */
  endProfiling(): void {
    this.#gathered?.forEach(printKernel);
    this.#gathered = undefined;
  }

  /** Where each of the model's nodes ran last, and why. */
  get nodes(): NodePlacement[] {
    this.#checkAlive();
    return this.#backend.nodes;
  }

  /** The providers that are available, in order. */
  get providers(): ProviderInfo[] {
    this.#checkAlive();
    return this.#backend.providers;
  }
}

type OwnSessionOptions = SessionOptions;
type OwnRunOptions = RunOptions;

// Programs name onnxruntime-common's types through the class.
// eslint-disable-next-line @typescript-eslint/no-namespace
export declare namespace InferenceSession {
  export type SessionOptions = OwnSessionOptions;
  export type RunOptions = OwnRunOptions;
  export type OnnxValueMapType = Common.OnnxValueMapType;
  export type NullableOnnxValueMapType = Common.NullableOnnxValueMapType;
  export type FeedsType = Common.FeedsType;
  export type FetchesType = Common.FetchesType;
  export type ReturnType = Common.ReturnType;
  export type ExecutionProviderOptionMap = Common.ExecutionProviderOptionMap;
  export type ExecutionProviderName = Common.ExecutionProviderName;
  export type ExecutionProviderConfig = Common.ExecutionProviderConfig;
  export type ExecutionProviderOption = Common.ExecutionProviderOption;
  export type CpuExecutionProviderOption = Common.CpuExecutionProviderOption;
  export type CudaExecutionProviderOption = Common.CudaExecutionProviderOption;
  export type DmlExecutionProviderOption = Common.DmlExecutionProviderOption;
  export type TensorRtExecutionProviderOption = Common.TensorRtExecutionProviderOption;
  export type WebAssemblyExecutionProviderOption = Common.WebAssemblyExecutionProviderOption;
  export type WebGLExecutionProviderOption = Common.WebGLExecutionProviderOption;
  export type XnnpackExecutionProviderOption = Common.XnnpackExecutionProviderOption;
  export type WebGpuExecutionProviderOption = Common.WebGpuExecutionProviderOption;
  export type WebNNExecutionProviderName = Common.WebNNExecutionProviderName;
  export type WebNNContextOptions = Common.WebNNContextOptions;
  export type WebNNOptionsWithoutMLContext = Common.WebNNOptionsWithoutMLContext;
  export type WebNNOptionsWithMLContext = Common.WebNNOptionsWithMLContext;
  export type WebNNOptionsWebGpu = Common.WebNNOptionsWebGpu;
  export type WebNNExecutionProviderOption = Common.WebNNExecutionProviderOption;
  export type QnnExecutionProviderOption = Common.QnnExecutionProviderOption;
  export type CoreMLExecutionProviderOption = Common.CoreMLExecutionProviderOption;
  export type NnapiExecutionProviderOption = Common.NnapiExecutionProviderOption;
  export type ValueMetadataBase = Common.ValueMetadataBase;
  export type NonTensorValueMetadata = Common.NonTensorValueMetadata;
  export type TensorValueMetadata = Common.TensorValueMetadata;
  export type ValueMetadata = Common.ValueMetadata;
}
