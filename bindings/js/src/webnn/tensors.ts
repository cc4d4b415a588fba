// A context's MLTensors. Those that the core frees are kept, so that a steady run creates none.
import { bytesOf, type Descriptor, isSame, type MlContext, type MlTensor } from "./ml.js";
import type { Awaited, Timeline } from "./timeline.js";

const MOST_IDLE = 256;
const MOST_IDLE_BYTES = 256 * 2 ** 20;

/** A tensor that may not be there yet. */
export class Slot implements Awaited {
  pending: Promise<unknown> | undefined;
  /** The page has seen the tensor and may destroy it, so it is not used again. */
  isExposed = false;
  /** Destroying a tensor would reject these. */
  readonly reads = new Set<Promise<unknown>>();
  #tensor: MlTensor | undefined;
  #failure: unknown;

  constructor(
    readonly form: Descriptor,
    tensor: MlTensor | Promise<MlTensor>,
  ) {
    if (tensor instanceof Promise) {
      this.pending = tensor
        .then(
          (made) => (this.#tensor = made),
          (failure: unknown) => (this.#failure = failure),
        )
        .then(() => (this.pending = undefined));
    } else {
      this.#tensor = tensor;
    }
  }

  /** The same for all slots of one tensor: each wrap of a page's tensor has a slot of its own. */
  get identity(): object {
    return this.#tensor ?? this;
  }

  get isSound(): boolean {
    return this.#tensor !== undefined;
  }

  /** Throws if it could not be created. */
  get tensor(): MlTensor {
    if (!this.#tensor) {
      throw this.#failure;
    }
    return this.#tensor;
  }
}

export class Tensors {
  /** Of the tensors that Tenon has made and not yet destroyed. */
  bytes = 0;
  readonly #ml: MlContext;
  readonly #timeline: Timeline;
  /** In the order in which they were freed. */
  readonly #idle: Slot[] = [];
  #idleBytes = 0;
  #sessions = 0;

  constructor(ml: MlContext, timeline: Timeline) {
    this.#ml = ml;
    this.#timeline = timeline;
  }

  take(form: Descriptor): Slot {
    const at = this.#idle.findLastIndex(
      (slot) => slot.form.dataType === form.dataType && isSame(slot.form.shape, form.shape),
    );
    if (at >= 0) {
      this.#idleBytes -= bytesOf(form);
      return this.#idle.splice(at, 1)[0];
    }
    const slot = new Slot(form, this.#ml.createTensor({ ...form, readable: true, writable: true }));
    this.bytes += bytesOf(form);
    return slot;
  }

  free(slot: Slot): void {
    if (slot.isExposed || this.#sessions === 0) {
      this.#destroy(slot);
    } else if (slot.pending) {
      void slot.pending.then(() => this.free(slot));
    } else if (slot.isSound) {
      this.#idle.push(slot);
      this.#idleBytes += bytesOf(slot.form);
      this.#trim(MOST_IDLE);
    } else {
      this.#destroy(slot);
    }
  }

  #trim(most: number): void {
    while (this.#idle.length > most || this.#idleBytes > MOST_IDLE_BYTES) {
      const oldest = this.#idle.shift()!;
      this.#idleBytes -= bytesOf(oldest.form);
      this.#destroy(oldest);
    }
  }

  #destroy(slot: Slot): void {
    this.bytes -= bytesOf(slot.form);
    void this.#timeline.issue([slot], async () => {
      if (slot.reads.size > 0) {
        await Promise.allSettled(slot.reads);
      }
      if (slot.isSound) {
        slot.tensor.destroy();
      }
    });
  }

  /** Call it as a command of the timeline. */
  async read(slot: Slot): Promise<ArrayBuffer> {
    const read = this.#ml.readTensor(slot.tensor);
    slot.reads.add(read);
    try {
      return await read;
    } finally {
      slot.reads.delete(read);
    }
  }

  beginSession(): void {
    this.#sessions++;
  }

  /** Nothing tells whose the idle tensors were, and the other sessions soon have theirs again. */
  endSession(): void {
    this.#sessions--;
    this.#trim(0);
  }
}
