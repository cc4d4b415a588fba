// The graph of one partition.
import type { Status } from "../core/abi.js";
import { Signal } from "../core/signals.js";
import { type Device, explain } from "./device.js";
import { Draft } from "./draft.js";
import type { MlGraph, MlTensor, Named } from "./ml.js";
import type { Partition } from "./nodes.js";

export class Graph {
  readonly inputCount: number;
  readonly outputCount: number;
  /** Until it is built. */
  draft: Draft | undefined;
  readonly #device: Device;
  readonly #inputs: readonly (string | undefined)[];
  readonly #keys: readonly string[];
  #built: Signal<MlGraph> | undefined;
  #building: Promise<unknown> | undefined;

  constructor(device: Device, partition: Partition) {
    this.#device = device;
    this.draft = new Draft(device, partition);
    this.#inputs = this.draft.inputs;
    this.#keys = this.draft.keys;
    this.inputCount = this.#inputs.length;
    this.outputCount = partition.outputs.length;
  }

  /** Begins to build, and gives the size of the constants that are this graph's alone. */
  build(): number {
    const { copiedBytes } = this.draft!;
    const building = this.draft!.build();
    const explained = explain("build the graph");
    const fault = building.then(() => undefined, explained);
    this.draft = undefined;
    this.#built = new Signal(building, explained);
    this.#building = fault.then(() => (this.#building = undefined));
    this.#device.faults.push(fault);
    return copiedBytes;
  }

  status(): Status {
    return this.#built!.status();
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
    void this.#device.timeline.issue([], () => {
      this.#built?.value?.destroy();
      this.#keys.forEach((key) => this.#device.weights!.release(key));
    });
  }
}
