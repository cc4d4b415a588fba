// One GPUDevice as the device layer uses it: its errors, its loss, and when buffers may be destroyed.
import type { Faults } from "../accelerator.js";
import { Status } from "../core/abi.js";
import { messageOf, TenonError } from "../core/error.js";
import { Signal, wakeAll } from "../core/signals.js";

const FILTERS: readonly GPUErrorFilter[] = ["validation", "internal", "out-of-memory"];

// WebGPU's own numbers. Its globals with these are missing where it is a library, as in Node.
export const Usage = { mapRead: 1, mapWrite: 2, copyFrom: 4, copyTo: 8, storage: 128 } as const;
export const TextureUsage = { copyTo: 2, binding: 4, storage: 8, attachment: 16 } as const;

export class Gpu {
  loss: TenonError | undefined;
  /** Those of its encoders that hold commands. */
  openEncoders = 0;
  /** The runs that must be submitted at once, and so cannot wait for a pipeline to compile. */
  urgentRuns = 0;
  /** The pipelines that are still compiling. These promises never reject. */
  readonly compiling = new Set<Promise<unknown>>();
  readonly layouts = new Map<string, GPUBindGroupLayout>();
  #isWatching = false;
  #doomed: { destroy(): void }[] = [];

  constructor(readonly device: GPUDevice) {
    void device.lost.then(({ reason, message }) => {
      const text = `the GPU device was lost (${message.trim() || reason}); create a new session`;
      this.loss = new TenonError("device", text);
      wakeAll();
    });
  }

  status(): Status {
    if (this.loss) {
      throw this.loss;
    }
    return Status.ok;
  }

  signal<T>(promise: Promise<T>, failure: string): Signal<T> {
    return new Signal(
      promise.catch(() => this.#afterAnyLoss().then(() => promise)),
      (cause) =>
        this.loss ?? new TenonError("device", `${failure}: ${messageOf(cause)}`, { cause }),
    );
  }

  /**
   * The device, for calls whose errors are Tenon's and not the page's. `collectFaults` must follow
   * before other code runs. Scopes open only here, since closing one costs a round trip.
   */
  watched(): GPUDevice {
    if (!this.#isWatching) {
      this.#isWatching = true;
      FILTERS.forEach((filter) => this.device.pushErrorScope(filter));
    }
    return this.device;
  }

  /** One for writing starts mapped. */
  createBuffer(label: string, usage: number, size: number): GPUBuffer {
    const mappedAtCreation = Boolean(usage & Usage.mapWrite);
    try {
      return this.watched().createBuffer({ label, usage, size, mappedAtCreation });
    } catch (cause) {
      throw new TenonError(
        "memory",
        `a buffer of ${size} bytes cannot be made: ${messageOf(cause)}`,
      );
    }
  }

  /** Firefox reports errors on a lost device, and the loss only once the queue has drained. */
  async #afterAnyLoss(): Promise<void> {
    const drained = () => this.device.queue.onSubmittedWorkDone();
    await Promise.race([this.device.lost, drained().then(drained)]).catch(() => undefined);
  }

  collectFaults(faults: Faults): void {
    for (const filter of this.#isWatching ? FILTERS.toReversed() : []) {
      const explain = (error: unknown): TenonError =>
        filter === "out-of-memory"
          ? new TenonError("memory", `the GPU is out of memory: ${messageOf(error)}`)
          : new TenonError("device", `the GPU refused a command: ${messageOf(error)}`);
      const fault = (error: GPUError | null) =>
        error ? this.#afterAnyLoss().then(() => explain(error)) : undefined;
      faults.push(this.device.popErrorScope().then(fault, explain));
    }
    this.#isWatching = false;
  }

  /** A submit fails if its commands use a destroyed object, so this waits for those in hand. */
  destroy(object: { destroy(): void }): void {
    this.#doomed.push(object);
    this.sweep();
  }

  sweep(): void {
    if (this.openEncoders === 0) {
      this.#doomed.splice(0).forEach((object) => object.destroy());
    }
  }
}
