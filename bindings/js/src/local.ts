// A session that runs on this thread.
import type { InferenceSession, Tensor } from "onnxruntime-common";

import { type Crossing, refusals } from "./accelerator.js";
import {
  type Backend,
  checkGoing,
  type Facts,
  type Manner,
  type Outcome,
  type Stop,
} from "./backend.js";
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
import { type Fetches, isStrict, readModel, type SessionOptions } from "./options.js";
import { openProviders, type Providers } from "./providers.js";
import type { ValueMap } from "./types.js";
import { outputIn, valueIn, valueOut } from "./values.js";

/**
 * Each run in flight has scratch memory of its own, so further ones wait for their turn. Without a
 * device to wait for, even a second gains nothing.
 */
const MOST_IN_FLIGHT = 2;

export class LocalSession implements Backend {
  readonly facts: Facts;

  readonly #providers: Providers;
  readonly #lasting: Scratch;
  /** The context for each output that is to stay on a device. */
  readonly #places = new Map<string, Pointer>();
  readonly #inputs: Map<string, Port>;
  readonly #queue: (() => void)[] = [];
  #model: Model | undefined;
  #engine: Engine;
  #inFlight = 0;
  /** Whether WebGPU takes all the work. It is known once the model has been planned. */
  #isAllOnGpu: boolean | undefined;

  private constructor(model: Model, providers: Providers, lasting: Scratch) {
    this.#model = model;
    this.#providers = providers;
    this.#lasting = lasting;
    this.#engine = new Engine(model, providers);
    lasting.defer(() => this.#engine.release());
    const inputs = describePorts(this.#engine.session, "input");
    this.#inputs = new Map(inputs.map((port) => [port.metadata.name, port]));
    this.facts = {
      inputMetadata: inputs.map((port) => port.metadata),
      outputMetadata: describePorts(this.#engine.session, "output").map((port) => port.metadata),
      hasWebGpu: providers.accelerators.some((each) => each.location === "gpu-buffer"),
      canProfile: providers.accelerators.every((each) => each.canProfile),
    };
  }

  static async create(source: FileSource, options: SessionOptions): Promise<LocalSession> {
    const lasting = new Scratch();
    const opening = loadCore().then(() => {
      applyLogLevel();
      return openProviders(options.executionProviders ?? [], isStrict(options), lasting);
    });
    try {
      const session = new LocalSession(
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

  async #setUp({ preferredOutputLocation: wish }: SessionOptions): Promise<void> {
    const names = this.facts.outputMetadata.map(({ name }) => name);
    const wishes =
      typeof wish === "string" ? names.map((name) => [name, wish]) : Object.entries(wish ?? {});
    for (const [name, location] of wishes) {
      const accelerator = this.#providers.accelerators.find((each) => each.location === location);
      if (!names.includes(name)) {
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
    if ([...this.#inputs.values()].every(({ isFixed }) => isFixed)) {
      const inputs = this.facts.inputMetadata as InferenceSession.TensorValueMetadata[];
      const forms = inputs.map(({ type, shape }) => ({ type, dims: shape as number[] }));
      await this.#withFallback(() => this.#engine.prepare(forms));
      this.#notePlaces();
    }
  }

  #notePlaces(): void {
    this.#isAllOnGpu ??=
      this.facts.hasWebGpu &&
      this.nodes.every(({ place }) => place !== "wasm" && place !== "webnn");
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

  #bind(crossing: Crossing, feeds: ValueMap, fetches: Fetches): Pick<Job, "inputs" | "outputs"> {
    const { scratch } = crossing;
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
          tensor: given ? outputIn(crossing, name, given) : 0,
          context: this.#places.get(name) ?? 0,
          given,
        };
      }),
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

  async run(feeds: ValueMap, fetches: Fetches, stop: Stop, manner: Manner): Promise<Outcome> {
    const { accelerators, contexts } = this.#providers;
    const scratch = new Scratch();
    const crossing: Crossing = { accelerators, scratch, awaited: [], faults: [], isUrgent: false };
    const first = accelerators.find(({ context }) => context === contexts[0]);
    if (this.#isAllOnGpu) {
      crossing.upload = (tensor) => first?.upload?.(this.#engine.session, tensor, crossing);
    }
    try {
      const job: Job = {
        ...this.#bind(crossing, feeds, fetches),
        profile: manner.isProfiled ? [] : undefined,
        onlyIfPrepared: manner.onlyIfPrepared,
        stop,
      };
      scratch.defer(() => this.#endTurn());
      if (++this.#inFlight > (accelerators.length ? MOST_IN_FLIGHT : 1)) {
        await new Promise<void>((resume) => this.#queue.push(resume));
      }
      const awaited = crossing.awaited.flatMap((promises) => promises());
      if (awaited.length && !manner.onlyIfPrepared) {
        await Promise.all(awaited);
      }
      checkGoing(stop);
      if (this.#engine.isSpoilt) {
        this.#renewEngine();
      }
      if (manner.isDry) {
        await this.#withFallback(() =>
          this.#engine.prepareRun(job, { ...crossing, faults: crossing.faults.splice(0) }),
        );
        await Promise.all(accelerators.map(async (each) => each.compiled?.()));
        this.#notePlaces();
        return { values: {}, kernels: undefined, durationMs: 0 };
      }
      const startMs = performance.now();
      const outputs = await this.#withFallback(() => {
        job.profile?.splice(0);
        return this.#engine.run(job, { ...crossing, faults: crossing.faults.splice(0) });
      });
      this.#notePlaces();
      const names = [...fetches.keys()];
      const values = Object.fromEntries(
        outputs.map((output, at) => [names[at], valueOut(crossing, output, job.outputs[at].given)]),
      );
      return { values, kernels: job.profile, durationMs: performance.now() - startMs };
    } finally {
      scratch.dispose();
    }
  }

  release(): void {
    this.#lasting.dispose();
    this.#model = undefined;
  }

  get nodes(): NodePlacement[] {
    return describeNodes(this.#engine.session);
  }

  get providers(): ProviderInfo[] {
    return [...new Set(this.#providers.contexts)].map(describeContext);
  }
}
