// Writes inputs to the GPU. For each large writeBuffer Dawn allocates a staging buffer, which takes
// ten times as long as the copy, so large inputs go through buffers that are mapped again and again.
import { unshared } from "../core/heap.js";
import { type Gpu, Usage } from "./gpu.js";

const LEAST_STAGED_BYTES = 2 << 20;
const KEPT_BUFFERS = 4;

export class Uploader {
  /** The one that was used last is last. */
  readonly #buffers: GPUBuffer[] = [];

  constructor(readonly gpu: Gpu) {}

  #take(size: number): GPUBuffer {
    const at = this.#buffers.findIndex((each) => each.size >= size && each.mapState === "mapped");
    const buffer =
      at >= 0
        ? this.#buffers.splice(at, 1)[0]
        : this.gpu.createBuffer("tenon upload", Usage.mapWrite | Usage.copyFrom, size);
    if (this.#buffers.push(buffer) > KEPT_BUFFERS) {
      this.#buffers.shift()!.destroy();
    }
    return buffer;
  }

  write(target: GPUBuffer, offset: number, bytes: Uint8Array): void {
    const device = this.gpu.watched();
    if (bytes.length < LEAST_STAGED_BYTES) {
      device.queue.writeBuffer(target, offset, unshared(bytes));
      return;
    }
    const staging = this.#take(bytes.length);
    new Uint8Array(staging.getMappedRange(0, bytes.length)).set(bytes);
    staging.unmap();
    const commands = device.createCommandEncoder({ label: "tenon upload" });
    commands.copyBufferToBuffer(staging, 0, target, offset, bytes.length);
    device.queue.submit([commands.finish()]);
    // One that cannot be mapped again is never taken, and makes way for others in time.
    staging.mapAsync(Usage.mapWrite).catch(() => undefined);
  }

  release(): void {
    this.#buffers.splice(0).forEach((buffer) => buffer.destroy());
  }
}
