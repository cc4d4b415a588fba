// The core's session of one model, and the driving of its runs.
import type { InferenceSession, Tensor } from "onnxruntime-common";

import type { Crossing, Faults } from "./accelerator.js";
import { checkGoing, onAbort, type Stop } from "./backend.js";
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
import { nextChance, nextTask, wakeAll } from "./core/signals.js";
import type { Contents } from "./files.js";
import { applyLogLevel } from "./log.js";
import type { KernelProfile } from "./profile.js";
import type { Providers } from "./providers.js";
import { formArguments, type Form } from "./types.js";
import { Arrivals } from "./webgpu/arrivals.js";
import { receiving } from "./webgpu/layer.js";

/** The external data that a model's outline names for its large weights; see core/outline.c. */
const OWN_LOCATION = "(the model's own file)";

/** A run gives the page a turn at the first pause between kernels after this long. */
const SLICE_MS = 16;

export interface Model {
  contents: Contents;
  /** Its external data, by the location that the model names. */
  files: Map<string, Contents>;
  dims: NonNullable<InferenceSession.SessionOptions["freeDimensionOverrides"]>;
  isStrict: boolean;
  assumedOpset: number;
  precision: number;
  limits: { memoryLimit: number; loopLimit: number };
}

export interface Job {
  inputs: { name: Pointer; tensor: Pointer }[];
  outputs: { name: Pointer; tensor: Pointer; context: Pointer; given: Tensor | null }[];
  /** Filled with the kernels' times, if it is there. */
  profile: KernelProfile[] | undefined;
  onlyIfPrepared: boolean | undefined;
  stop: Stop;
}

export interface Output {
  /** It lasts as long as the run's scratch. */
  value: Pointer;
  /** Its elements, if they went from the GPU straight to JavaScript, and so are not in `value`. */
  arrived: Uint8Array | undefined;
}

function runOptions(
  { inputs, outputs, onlyIfPrepared }: Job,
  { scratch, isUrgent }: Crossing,
): Pointer {
  return scratch.struct(RunOptions, {
    inputs: scratch.structs(Binding, inputs),
    inputCount: inputs.length,
    outputs: scratch.structs(Binding, outputs),
    outputCount: outputs.length,
    outputContexts: scratch.array(
      "u32",
      outputs.map(({ context }) => context),
    ),
    timeSliceNs: isUrgent ? 0 : SLICE_MS * 1e6,
    onlyIfPrepared,
  });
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
      precision: model.precision,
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

  /** The same for this very run, whose outputs can call for another plan. */
  async prepareRun(job: Job, crossing: Crossing): Promise<void> {
    const { faults } = crossing;
    const prepare = (): number =>
      check(c.tenon_session_prepare_run(this.session, runOptions(job, crossing), 0, 0));
    await this.#watch(faults, () => this.#call(faults, prepare));
  }

  #start(job: Job, crossing: Crossing): Pointer {
    const { scratch } = crossing;
    const list = hold(job.profile);
    scratch.defer(() => release(list));
    check(c.tenon_session_set_profiler(this.session, job.profile ? c.js_profiler() : 0, list));
    const options = runOptions(job, crossing);
    const run = scratch.made((result) => c.tenon_run_start(this.session, options, result));
    if (!run) {
      const message = "the session is not prepared for this run yet (await its prepare)";
      throw new TenonError("unprepared", message);
    }
    scratch.defer(() => c.tenon_run_release(run));
    return run;
  }

  /** A poll that used up its time slice has more to do at once. Any other waits for a device. */
  async #drive(job: Job, crossing: Crossing): Promise<Output[]> {
    const { faults } = crossing;
    let since = performance.now();
    const run = this.#call(faults, () => this.#start(job, crossing));
    const arrivals = new Arrivals(run, job.outputs);
    const poll = (): number => receiving(arrivals.receive, () => check(c.tenon_run_poll(run)));
    // The module rounds the same clock in another way, so it may find the slice over a little sooner.
    const isSpent = (): boolean => !crossing.isUrgent && performance.now() - since > SLICE_MS - 1;
    let isPending = isSpent() || this.#call(faults, poll) === Status.pending;
    while (isPending) {
      if (crossing.upload) {
        arrivals.makeRoom();
      }
      await (isSpent() ? nextTask() : nextChance());
      if (this.#loss) {
        throw this.#loss;
      }
      checkGoing(job.stop);
      since = performance.now();
      isPending = this.#call(faults, poll) === Status.pending;
    }
    return job.outputs.map((_, at) => ({
      value: c.tenon_run_output(run, at),
      arrived: arrivals.arrived[at],
    }));
  }

  run(job: Job, crossing: Crossing): Promise<Output[]> {
    this.#users++;
    crossing.scratch.defer(() => this.release());
    crossing.scratch.defer(onAbort(job.stop.signal, wakeAll));
    return this.#watch(crossing.faults, () => this.#drive(job, crossing));
  }
}
