// The core's session of one model, and the driving of its runs.
import type { InferenceSession, Tensor } from "onnxruntime-common";

import type { Crossing, Faults } from "./accelerator.js";
import {
  Binding,
  Dim,
  ExternalData,
  type Pointer,
  RunOptions,
  SessionOptions,
  Status,
} from "./core/abi.js";
import { TenonError } from "./core/error.js";
import { c, check, Scratch, withScratch } from "./core/heap.js";
import { hold, release } from "./core/objects.js";
import { nextChance } from "./core/signals.js";
import type { Contents } from "./files.js";
import { applyLogLevel } from "./log.js";
import type { KernelProfile } from "./profile.js";
import type { Providers } from "./providers.js";
import { formArguments, type Form } from "./types.js";

/** The external data that a model's outline names for its large weights; see core/outline.c. */
const OWN_LOCATION = "(the model's own file)";

export interface Model {
  contents: Contents;
  /** Its external data, by the location that the model names. */
  files: Map<string, Contents>;
  dims: NonNullable<InferenceSession.SessionOptions["freeDimensionOverrides"]>;
  isStrict: boolean;
  assumedOpset: number;
  limits: { memoryLimit: number; loopLimit: number };
}

export interface Job {
  inputs: { name: Pointer; tensor: Pointer }[];
  outputs: { name: Pointer; tensor: Pointer; context: Pointer; given: Tensor | null }[];
  /** Filled with the kernels' times, if it is there. */
  profile: KernelProfile[] | undefined;
  signal: AbortSignal | undefined;
}

export class Engine {
  readonly session: Pointer;
  /** A device has reported an error, so some of the cached objects may be invalid. */
  isSpoilt = false;
  readonly #providers: Providers;
  readonly #lasting = new Scratch();
  #users = 1;

  constructor(model: Model, providers: Providers) {
    this.#providers = providers;
    applyLogLevel();
    try {
      this.session = withScratch((scratch) => this.#create(model, scratch));
    } catch (error) {
      this.#lasting.dispose();
      throw error;
    }
    this.#lasting.defer(() => c.tenon_session_release(this.session));
  }

  #create(model: Model, scratch: Scratch): Pointer {
    const files = [[OWN_LOCATION, model.contents] as const, ...model.files].map(
      ([location, contents]) => {
        const user = hold(contents);
        this.#lasting.defer(() => release(user));
        return {
          location: scratch.string(location),
          size: contents.size,
          read: c.js_reader(),
          user,
        };
      },
    );
    const dims = Object.entries(model.dims).map(([name, size]) => {
      if (!Number.isSafeInteger(size) || size < 0) {
        throw new TypeError(`freeDimensionOverrides.${name} must be a whole number, 0 or more`);
      }
      return { name: scratch.string(name), size };
    });
    const options = scratch.struct(SessionOptions, {
      contexts: scratch.array("u32", this.#providers.contexts),
      contextCount: this.#providers.contexts.length,
      strict: model.isStrict,
      assumedOpset: model.assumedOpset,
      dims: scratch.structs(Dim, dims),
      dimCount: dims.length,
      externalData: scratch.structs(ExternalData, files),
      externalDataCount: files.length,
      ...model.limits,
    });
    const outline = scratch.filled(ExternalData, (result) =>
      c.js_outline_model(scratch.struct(ExternalData, files[0]), result),
    );
    this.#lasting.defer(() => c.js_free(outline.bytes));
    return scratch.made((result) =>
      c.tenon_session_create_from_bytes(outline.bytes, outline.size, options, result),
    );
  }

  /** The session goes once the runs in flight have ended. */
  release(): void {
    if (--this.#users === 0) {
      this.#lasting.dispose();
    }
  }

  get #loss(): Error | undefined {
    return this.#providers.accelerators.find(({ loss }) => loss)?.loss;
  }

  #call<T>(faults: Faults, call: () => T): T {
    try {
      return call();
    } finally {
      this.#providers.accelerators.forEach((each) => each.collectFaults(faults));
    }
  }

  /** A device reports its errors late, and they explain more than the failures that they cause. */
  async #watch<T>(faults: Faults, work: () => T | Promise<T>): Promise<T> {
    applyLogLevel();
    const [outcome] = await Promise.allSettled([(async () => work())()]);
    const fault = (await Promise.all(faults)).find(Boolean);
    const error = this.#loss ?? fault;
    this.isSpoilt ||= Boolean(fault);
    if (error || outcome.status === "rejected") {
      throw error ?? ((outcome as PromiseRejectedResult).reason as Error);
    }
    return outcome.value;
  }

  /** Plans for these inputs, uploads the weights, and starts to compile. */
  async prepare(inputs: readonly Form[]): Promise<void> {
    const faults: Faults = [];
    await this.#watch(faults, () =>
      withScratch((scratch) => {
        const bindings = inputs.map((form) => ({
          tensor: scratch.tensor((result) =>
            c.tenon_tensor_wrap(...formArguments(scratch, form), 0, result),
          ),
        }));
        const list = scratch.structs(Binding, bindings);
        this.#call(faults, () =>
          check(c.tenon_session_prepare(this.session, list, inputs.length, 0, 0)),
        );
      }),
    );
  }

  #start({ inputs, outputs, profile }: Job, scratch: Scratch): Pointer {
    const list = hold(profile);
    scratch.defer(() => release(list));
    check(c.tenon_session_set_profiler(this.session, profile ? c.js_profiler() : 0, list));
    const options = scratch.struct(RunOptions, {
      inputs: scratch.structs(Binding, inputs),
      inputCount: inputs.length,
      outputs: scratch.structs(Binding, outputs),
      outputCount: outputs.length,
      outputContexts: scratch.array(
        "u32",
        outputs.map(({ context }) => context),
      ),
    });
    const run = scratch.made((result) => c.tenon_run_start(this.session, options, result));
    scratch.defer(() => c.tenon_run_release(run));
    return run;
  }

  /** Gives the outputs, which last as long as the scratch. */
  run(job: Job, { scratch, faults }: Crossing): Promise<Pointer[]> {
    this.#users++;
    scratch.defer(() => this.release());
    return this.#watch(faults, async () => {
      const run = this.#call(faults, () => this.#start(job, scratch));
      while (this.#call(faults, () => check(c.tenon_run_poll(run))) === Status.pending) {
        await nextChance();
        if (this.#loss || job.signal?.aborted) {
          throw this.#loss ?? new TenonError("cancelled", "the run was cancelled");
        }
      }
      return job.outputs.map((_, index) => c.tenon_run_output(run, index));
    });
  }
}
