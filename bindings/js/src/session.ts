// The session, with the interface of onnxruntime-common's.
import {
  type InferenceSession as Common,
  type Tensor,
  TRACE,
  TRACE_EVENT_BEGIN,
  TRACE_EVENT_END,
} from "onnxruntime-common";

import { type Crossing, refusals } from "./accelerator.js";
import type { Pointer } from "./core/abi.js";
import { messageOf, TenonError } from "./core/error.js";
import { Scratch } from "./core/heap.js";
import { loadCore } from "./core/load.js";
import {
  describeContext,
  describeNodes,
  describePorts,
  type NodePlacement,
  type Port,
  type ProviderInfo,
} from "./describe.js";
import { Engine, type Job, type Model } from "./engine.js";
import type { FileSource } from "./files.js";
import { images } from "./images.js";
import { applyLogLevel, log } from "./log.js";
import {
  type Fetches,
  isStrict,
  readCreateArguments,
  readModel,
  readRunArguments,
  type RunOptions,
  type SessionOptions,
} from "./options.js";
import { type KernelProfile, printKernel, reportGpuProfile, wantsGpuProfile } from "./profile.js";
import { openProviders, type Providers } from "./providers.js";
import type { ValueMap } from "./types.js";
import { valueIn, valueOut } from "./values.js";

/** Each run in flight has scratch memory of its own, so further ones wait for their turn. */
const MOST_IN_FLIGHT = 2;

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

export class InferenceSession implements Common {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly Common.ValueMetadata[];
  readonly outputMetadata: readonly Common.ValueMetadata[];

  readonly #providers: Providers;
  readonly #lasting: Scratch;
  /** The context for each output that is to stay on a device. */
  readonly #places = new Map<string, Pointer>();
  readonly #inputs: Map<string, Port>;
  readonly #runs = new Set<Promise<unknown>>();
  readonly #queue: (() => void)[] = [];
  #model: Model | undefined;
  #engine: Engine;
  #inFlight = 0;
  #released: Promise<void> | undefined;
  #gathered: KernelProfile[] | undefined;
  #hasWarned = false;

  private constructor(model: Model, providers: Providers, lasting: Scratch) {
    this.#model = model;
    this.#providers = providers;
    this.#lasting = lasting;
    this.#engine = new Engine(model, providers);
    lasting.defer(() => this.#engine.release());
    const inputs = describePorts(this.#engine.session, "input");
    this.#inputs = new Map(inputs.map((port) => [port.metadata.name, port]));
    this.inputMetadata = inputs.map((port) => port.metadata);
    this.outputMetadata = describePorts(this.#engine.session, "output").map(
      (port) => port.metadata,
    );
    this.inputNames = this.inputMetadata.map(({ name }) => name);
    this.outputNames = this.outputMetadata.map(({ name }) => name);
  }

  /** The model is a URL, in Node also a path; or its bytes, which the caller may then reuse. */
  static create(model: FileSource, options?: SessionOptions): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: SessionOptions,
  ): Promise<InferenceSession>;
  static create(first: FileSource, ...rest: unknown[]): Promise<InferenceSession> {
    return traced("create", () => InferenceSession.#create(...readCreateArguments(first, rest)));
  }

  static async #create(source: FileSource, options: SessionOptions): Promise<InferenceSession> {
    const lasting = new Scratch();
    const opening = loadCore().then(() => {
      applyLogLevel();
      return openProviders(options.executionProviders ?? [], isStrict(options), lasting);
    });
    try {
      const session = new InferenceSession(
        ...(await Promise.all([readModel(source, options), opening])),
        lasting,
      );
      await session.#setUp(options);
      session.#providers.accelerators.forEach((each) => each.onCreated?.());
      return session;
    } catch (error) {
      await Promise.allSettled([opening]);
      lasting.dispose();
      throw error;
    }
  }

  async #setUp({ preferredOutputLocation: wish, enableProfiling }: SessionOptions): Promise<void> {
    const wishes =
      typeof wish === "string"
        ? this.outputNames.map((name) => [name, wish])
        : Object.entries(wish ?? {});
    for (const [name, location] of wishes) {
      const accelerator = this.#providers.accelerators.find((each) => each.location === location);
      if (!this.outputNames.includes(name)) {
        log("warning", `preferredOutputLocation names "${name}", which is no output of the model`);
      } else if (accelerator) {
        this.#places.set(name, accelerator.context);
      } else if (location === "gpu-buffer" || location === "ml-tensor") {
        log("warning", `no provider of the session has a ${location}, so "${name}" is on the CPU`);
      } else if (location !== "cpu" && location !== "cpu-pinned") {
        throw new TenonError(
          "argument",
          `an output's location is cpu, gpu-buffer or ml-tensor, not ${location}`,
        );
      }
    }
    this.#gathered = enableProfiling ? [] : undefined;
    if ([...this.#inputs.values()].every(({ isFixed }) => isFixed)) {
      const inputs = this.inputMetadata as Common.TensorValueMetadata[];
      const forms = inputs.map(({ type, shape }) => ({ type, dims: shape as number[] }));
      await this.#withFallback(() => this.#engine.prepare(forms));
    }
  }

  /** If a provider cannot build its graph, `work` is done again with that provider last in line. */
  async #withFallback<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      const refuser = refusals.get(error as object);
      const { contexts } = this.#providers;
      if (refuser === undefined || this.#model!.isStrict) {
        throw error;
      }
      // Behind wasm it gets no nodes, but its tensors still serve as inputs and outputs.
      if (contexts.at(-1) !== refuser) {
        log("warning", `${messageOf(error)}; the session goes on with its other providers`);
        this.#providers.contexts = [...contexts.filter((each) => each !== refuser), refuser];
        this.#renewEngine();
      }
      return work();
    }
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
    const run = traced("run", () => this.#run(feeds, ...readRunArguments(this.outputNames, rest)));
    const ended: Promise<unknown> = Promise.allSettled([run]).then(() => this.#runs.delete(ended));
    this.#runs.add(ended);
    return run.then((values) => values); // a promise of its own, so that an ignored failure is seen
  }

  #wantsProfile(options: RunOptions): boolean {
    const { accelerators } = this.#providers;
    if (options.onProfile) {
      return true;
    }
    const isWanted =
      Boolean(this.#gathered) ||
      (wantsGpuProfile() && accelerators.some((each) => each.location === "gpu-buffer"));
    const isPossible = accelerators.every((each) => each.canProfile);
    if (isWanted && !isPossible && !this.#hasWarned) {
      this.#hasWarned = true;
      log("warning", "nothing is profiled: that takes a device with the feature timestamp-query");
    }
    return isWanted && isPossible;
  }

  #bind(crossing: Crossing, feeds: ValueMap, fetches: Fetches, options: RunOptions): Job {
    const { scratch } = crossing;
    if (typeof feeds !== "object" || (feeds as unknown) === null || Array.isArray(feeds)) {
      throw new TypeError("the feeds must be an object with a tensor for each input's name");
    }
    return {
      inputs: Object.entries(feeds).map(([name, value]) => {
        if (images.get(value as Tensor)?.canvas) {
          throw new TenonError(
            "argument",
            `input "${name}" cannot come from fromGpuCanvas; use fromImageSource`,
          );
        }
        const tensor = valueIn(crossing, name, value, this.#inputs.get(name)?.mapTypes);
        return { name: scratch.string(name), tensor };
      }),
      outputs: [...fetches].map(([name, given]) => {
        if (given && images.get(given)?.source) {
          throw new TenonError(
            "argument",
            `output "${name}" cannot go to an image source; use a texture`,
          );
        }
        return {
          name: scratch.string(name),
          tensor: given ? valueIn(crossing, name, given) : 0,
          context: this.#places.get(name) ?? 0,
          given,
        };
      }),
      profile: this.#wantsProfile(options) ? [] : undefined,
      signal: options.signal,
    };
  }

  #endTurn(): void {
    this.#inFlight--;
    this.#queue.shift()?.();
  }

  #renewEngine(): void {
    const renewed = new Engine(this.#model!, this.#providers);
    this.#engine.release();
    this.#engine = renewed;
  }

  async #run(feeds: ValueMap, fetches: Fetches, options: RunOptions): Promise<ValueMap> {
    this.#checkAlive();
    const scratch = new Scratch();
    const crossing: Crossing = {
      accelerators: this.#providers.accelerators,
      scratch,
      awaited: [],
      faults: [],
    };
    try {
      const job = this.#bind(crossing, feeds, fetches, options);
      scratch.defer(() => this.#endTurn());
      if (++this.#inFlight > MOST_IN_FLIGHT) {
        await new Promise<void>((resume) => this.#queue.push(resume));
      }
      const awaited = crossing.awaited.flatMap((promises) => promises());
      if (awaited.length) {
        await Promise.all(awaited);
      }
      if (options.terminate || options.signal?.aborted) {
        throw new TenonError("cancelled", "the run was cancelled");
      }
      if (this.#engine.isSpoilt) {
        this.#renewEngine();
      }
      const startMs = performance.now();
      const outputs = await this.#withFallback(() => {
        job.profile?.splice(0);
        return this.#engine.run(job, { ...crossing, faults: crossing.faults.splice(0) });
      });
      if (job.profile) {
        this.#report(job.profile, startMs, options);
      }
      const names = [...fetches.keys()];
      return Object.fromEntries(
        outputs.map((output, at) => [names[at], valueOut(crossing, output, job.outputs[at].given)]),
      );
    } finally {
      scratch.dispose();
    }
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
    this.#released ??= Promise.all(this.#runs).then(() => {
      this.#lasting.dispose();
      this.#model = undefined;
    });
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
    return describeNodes(this.#engine.session);
  }

  /** The providers that are available, in order. */
  get providers(): ProviderInfo[] {
    this.#checkAlive();
    return [...new Set(this.#providers.contexts)].map(describeContext);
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
