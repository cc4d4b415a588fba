// Outputs that stay on the GPU.
import { Tensor } from "onnxruntime-common";

import { type Faults, residents } from "../accelerator.js";
import { type Pointer, WebGpuBuffer } from "../core/abi.js";
import { messageOf, TenonError } from "../core/error.js";
import { c, load, withScratch } from "../core/heap.js";
import { held } from "../core/objects.js";
import { WIDTHS } from "../core/struct.js";
import { elementsOf, formOf, withForm } from "../types.js";
import type { SharedDevice } from "./devices.js";
import { Usage } from "./gpu.js";
import { wholeWords } from "./layer.js";

/** It does not know its `Tensor`, so that it can be released after that has been collected. */
class Output {
  readonly #buffer: GPUBuffer;
  // The elements lie in `count` stretches of `bytes`, each `pitch` after the last.
  readonly #count: number;
  readonly #bytes: number;
  readonly #pitch: number;
  #dense: GPUBuffer | undefined;
  #holdsDevice = true;

  constructor(
    readonly shared: SharedDevice,
    readonly tensor: Pointer,
  ) {
    [this.#buffer, this.#count, this.#bytes, this.#pitch] = withScratch((scratch) => {
      const [count, pitch] = [scratch.allocate(WIDTHS.i64), scratch.allocate(WIDTHS.i64)];
      const { buffer, bytes } = scratch.filled(WebGpuBuffer, (result) =>
        c.tenon_webgpu_get_stretches(tensor, result, count, pitch),
      );
      return [held(buffer) as GPUBuffer, load("i64", count), bytes, load("i64", pitch)];
    });
    c.tenon_tensor_retain(tensor);
    shared.retain();
  }

  get hasGaps(): boolean {
    return this.#count > 1;
  }

  #copy(encode: (commands: GPUCommandEncoder) => void): void {
    const { device } = this.shared.gpu;
    const commands = device.createCommandEncoder({ label: "tenon output" });
    encode(commands);
    device.queue.submit([commands.finish()]);
  }

  /** A cache has gaps to grow into, so whoever asks for its buffer gets a copy without them. */
  denseBuffer(): GPUBuffer {
    if (!this.hasGaps || this.#dense) {
      return this.#dense ?? this.#buffer;
    }
    if (this.#bytes % WIDTHS.u32 || this.#pitch % WIDTHS.u32) {
      throw new TenonError(
        "unsupported",
        "this cache has no dense buffer (use getData, or give the output a buffer of yours)",
      );
    }
    const usage = Usage.storage | Usage.copyFrom | Usage.copyTo;
    const dense = this.shared.gpu.device.createBuffer({
      label: "tenon tensor",
      size: this.#count * this.#bytes,
      usage,
    });
    this.#copy((commands) => {
      for (let at = 0; at < this.#count; at++) {
        commands.copyBufferToBuffer(
          this.#buffer,
          at * this.#pitch,
          dense,
          at * this.#bytes,
          this.#bytes,
        );
      }
    });
    return (this.#dense = dense);
  }

  async download(): Promise<ArrayBuffer> {
    const { gpu } = this.shared;
    const pitch = this.#dense ? this.#bytes : this.#pitch;
    const size = wholeWords((this.#count - 1) * pitch + this.#bytes);
    const elements = new Uint8Array(this.#count * this.#bytes);
    const faults: Faults = [];
    const staging = gpu
      .watched()
      .createBuffer({ label: "tenon staging", size, usage: Usage.mapRead | Usage.copyTo });
    this.#copy((commands) =>
      commands.copyBufferToBuffer(this.#dense ?? this.#buffer, 0, staging, 0, size),
    );
    const mapping = staging
      .mapAsync(Usage.mapRead)
      .catch(
        (cause: unknown) =>
          new TenonError("device", `a buffer cannot be mapped: ${messageOf(cause)}`, { cause }),
      );
    gpu.collectFaults(faults);
    try {
      const fault = (await Promise.all([...faults, mapping])).find(Boolean);
      if (fault) {
        throw gpu.loss ?? fault;
      }
      const stored = new Uint8Array(staging.getMappedRange());
      for (let at = 0; at < this.#count; at++) {
        elements.set(stored.subarray(at * pitch, at * pitch + this.#bytes), at * this.#bytes);
      }
    } finally {
      staging.destroy();
    }
    this.#letDeviceGo();
    return elements.buffer;
  }

  #letDeviceGo(): void {
    if (this.#holdsDevice) {
      this.#holdsDevice = false;
      this.shared.release();
    }
  }

  release(): void {
    if (this.#dense) {
      this.shared.gpu.destroy(this.#dense);
    }
    c.tenon_tensor_release(this.tensor);
    this.#letDeviceGo();
  }
}

const forgotten = new FinalizationRegistry<Output>((output) => output.release());

/** It keeps the device open until it is downloaded or disposed. */
export function outputTensor(shared: SharedDevice, pointer: Pointer): Tensor {
  const output = new Output(shared, pointer);
  const form = formOf(pointer);
  const tensor = Tensor.fromGpuBuffer(output as never, {
    dims: [],
    download: async () => elementsOf(form.type, await output.download()) as Float32Array,
    dispose: () => {
      isDisposed = true;
      residents.delete(tensor);
      forgotten.unregister(output);
      output.release();
    },
  });
  let isDisposed = false;
  residents.set(tensor, pointer);
  forgotten.register(tensor, output, output);
  Object.defineProperty(tensor, "gpuBuffer", {
    get() {
      if (isDisposed) {
        throw new TenonError("argument", "the tensor's buffer has been disposed");
      }
      // The page may keep the buffer and drop the tensor, so from now on only `dispose` frees it.
      forgotten.unregister(output);
      const buffer = output.denseBuffer();
      if (output.hasGaps) {
        residents.delete(tensor);
      }
      return buffer;
    },
  });
  return withForm(tensor, form);
}
