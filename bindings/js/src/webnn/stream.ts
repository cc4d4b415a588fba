// The commands of one run at a time.
import { type Pointer, Status } from "../core/abi.js";
import { bytesAt, store } from "../core/heap.js";
import { Signal } from "../core/signals.js";
import { WIDTHS } from "../core/struct.js";
import { type Device, explain } from "./device.js";
import type { Graph } from "./graph.js";
import { bytesOf } from "./ml.js";
import { Slot } from "./tensors.js";
import type { Awaited } from "./timeline.js";

/** What no MLTensor can hold stays in JavaScript. It is only ever an output on its way. */
export type Memory = Slot | { elements: Uint8Array<ArrayBuffer> };

/** Writes a command's result into the module's memory. */
type Delivery = (() => void) | void;

export class Stream {
  readonly #device: Device;
  #commands: Signal<Delivery>[] = [];

  constructor(device: Device) {
    this.#device = device;
  }

  #issue(
    attempt: string,
    needs: readonly Awaited[],
    command: () => Delivery | Promise<Delivery>,
  ): void {
    this.#commands.push(new Signal(this.#device.timeline.issue(needs, command), explain(attempt)));
  }

  upload(memory: Memory, source: Uint8Array): void {
    const { ml, timeline, counts } = this.#device;
    if (!(memory instanceof Slot)) {
      memory.elements = source.slice();
      return;
    }
    const elements = timeline.isClear([memory]) ? source : source.slice();
    counts.uploadedBytes += source.length;
    this.#issue("write a tensor", [memory], () => ml.writeTensor(memory.tensor, elements));
  }

  download(memory: Memory, destination: Pointer): void {
    const { tensors, counts } = this.#device;
    const isSlot = memory instanceof Slot;
    counts.downloadedBytes += isSlot ? bytesOf(memory.form) : 0;
    this.#issue("read a tensor", isSlot ? [memory] : [], async () => {
      const elements = isSlot ? new Uint8Array(await tensors.read(memory)) : memory.elements;
      return () => bytesAt(destination, elements.length).set(elements);
    });
  }

  /** The inputs with a copy in the place of each repeated one. The caller frees the copies. */
  #distinct(graph: Graph, inputs: readonly Slot[]): Slot[] {
    const seen = new Set<object>();
    return inputs.map((slot, at) => {
      if (!seen.has(slot.identity)) {
        seen.add(slot.identity);
        return slot;
      }
      const form = { dataType: slot.form.dataType, shape: slot.form.shape };
      const [copier, copy] = [graph.copierFor(at, form), this.#device.tensors.take(form)];
      this.#issue("copy a tensor", [copier, slot, copy], () =>
        copier.copy(slot.tensor, copy.tensor),
      );
      return copy;
    });
  }

  /** Only a read tells when a graph has ended, so its `time`, if wanted, includes a short one. */
  execute(graph: Graph, given: readonly Slot[], outputs: readonly Slot[], time: Pointer): void {
    const inputs = this.#distinct(graph, given);
    const tensorOf = ({ tensor }: Slot) => tensor;
    this.#issue("run the graph", [...inputs, ...outputs], async () => {
      const startMs = performance.now();
      graph.dispatch(inputs.map(tensorOf), outputs.map(tensorOf));
      if (!time) {
        return undefined;
      }
      const readable = outputs.filter(({ tensor }) => tensor.readable);
      const smallest = readable.sort((a, b) => bytesOf(a.form) - bytesOf(b.form)).at(0);
      await (smallest && this.#device.tensors.read(smallest));
      const times = [startMs, performance.now()].map((ms) => Math.round(ms * 1e6));
      return () => times.forEach((ns, at) => store("i64", time + at * WIDTHS.i64, ns));
    });
    inputs
      .filter((slot, at) => slot !== given[at])
      .forEach((copy) => this.#device.tensors.free(copy));
  }

  /** WebNN keeps commands in order, so a graph counts as complete once it has been dispatched. */
  poll(): Status {
    if (this.#commands.map((command) => command.status()).includes(Status.pending)) {
      return Status.pending;
    }
    this.#commands.splice(0).forEach(({ value }) => value?.());
    return Status.ok;
  }

  abandon(): void {
    this.#commands = [];
  }
}
