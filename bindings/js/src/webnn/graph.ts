// The graph of one partition.
import { refusals } from "../accelerator.js";
import type { Status } from "../core/abi.js";
import { TenonError } from "../core/error.js";
import { Signal } from "../core/signals.js";
import { Copier } from "./copier.js";
import { type Device, explain } from "./device.js";
import { Draft } from "./draft.js";
import type { Descriptor, MlGraph, MlTensor, Named } from "./ml.js";
import type { Partition } from "./nodes.js";

export class Graph {
  readonly inputCount: number;
  readonly outputCount: number;
  /** Until it is built. */
  draft: Draft | undefined;
  readonly #device: Device;
  readonly #inputs: readonly (string | undefined)[];
  readonly #keys: readonly string[];
  /** By the input's number. */
  readonly #copiers = new Map<number, Copier>();
  #built: Signal<MlGraph> | undefined;
  #building: Promise<unknown> | undefined;

  constructor(device: Device, partition: Partition) {
    this.#device = device;
    this.draft = this.#reporting(() => new Draft(device, partition));
    this.#inputs = this.draft.inputs;
    this.#keys = this.draft.keys;
    this.inputCount = this.#inputs.length;
    this.outputCount = partition.outputs.length;
  }

  #refusal(cause: unknown): TenonError {
    const error = cause instanceof TenonError ? cause : explain("build the graph")(cause);
    refusals.set(error, this.#device.context);
    return error;
  }

  /** The core keeps only an error's text, so the error itself reaches the session as a fault. */
  #reporting<T>(work: () => T): T {
    try {
      return work();
    } catch (cause) {
      this.#device.faults.push(Promise.resolve(this.#refusal(cause)));
      throw cause;
    }
  }

  give(node: number, elements: Uint8Array): void {
    this.#reporting(() => this.draft!.give(node, elements));
  }

  /** Begins to build, and gives the size of the constants that are this graph's alone. */
  build(): number {
    const { copiedBytes } = this.draft!;
    const building = this.draft!.build();
    const explained = (cause: unknown): TenonError => this.#refusal(cause);
    const fault = building.then(() => undefined, explained);
    this.draft = undefined;
    this.#built = new Signal(building, explained);
    this.#building = fault.then(() => (this.#building = undefined));
    this.#device.faults.push(fault);
    return copiedBytes;
  }

  status(): Status {
    return this.#reporting(() => this.#built!.status());
  }

  /** For an input whose tensor is an earlier input's too. */
  copierFor(input: number, form: Descriptor): Copier {
    if (this.#copiers.get(input)?.hasFailed ?? true) {
      this.#copiers.set(input, new Copier(this.#device, form));
    }
    return this.#copiers.get(input)!;
  }

  dispatch(inputs: readonly MlTensor[], outputs: readonly MlTensor[]): void {
    const named: Named<MlTensor> = {};
    for (const [at, name] of this.#inputs.entries()) {
      if (name) {
        named[name] = inputs[at];
      }
    }
    const results = Object.fromEntries(outputs.map((tensor, at) => [`output${at}`, tensor]));
    this.#device.ml.dispatch(this.#built!.value!, named, results);
  }

  destroy(): void {
    this.draft = undefined;
    if (this.#building) {
      void this.#building.then(() => this.destroy());
      return;
    }
    this.#copiers.forEach((copier) => copier.destroy());
    void this.#device.timeline.issue([], () => {
      this.#built?.value?.destroy();
      this.#keys.forEach((key) => this.#device.weights!.release(key));
    });
  }
}
