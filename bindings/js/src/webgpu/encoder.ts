// The commands of one stream. Their errors come from the flush, as the device layer asks.
import type { Gpu } from "./gpu.js";

export interface TextureView {
  texture: GPUTexture;
  view: GPUTextureView | undefined;
  mipLevel: number;
  layer: number;
}

export class Encoder {
  #commands: GPUCommandEncoder | undefined;
  #pass: GPUComputePassEncoder | undefined;
  #pipeline: GPUComputePipeline | undefined;
  #failure: unknown;
  readonly #offsets = new Uint32Array(1);

  constructor(readonly gpu: Gpu) {}

  fail(failure: unknown): void {
    this.#failure ??= failure;
  }

  endPass(): void {
    this.#pass?.end();
    this.#pass = undefined;
  }

  /** The encoder, with no pass open. */
  commands(): GPUCommandEncoder {
    this.endPass();
    if (!this.#commands) {
      this.#commands = this.gpu.device.createCommandEncoder({ label: "tenon run" });
      this.gpu.openEncoders++;
    }
    return this.#commands;
  }

  beginPass(timestampWrites?: GPUComputePassTimestampWrites): GPUComputePassEncoder {
    this.#pass = this.commands().beginComputePass({ label: "tenon kernels", timestampWrites });
    this.#pipeline = undefined;
    return this.#pass;
  }

  dispatch(
    pipeline: GPUComputePipeline,
    group: GPUBindGroup,
    offset: number,
    x: number,
    y: number,
  ): void {
    const pass = this.#pass ?? this.beginPass();
    if (pipeline !== this.#pipeline) {
      pass.setPipeline(pipeline);
      this.#pipeline = pipeline;
    }
    this.#offsets[0] = offset;
    pass.setBindGroup(0, group, this.#offsets, 0, 1);
    pass.dispatchWorkgroups(x, y);
  }

  draw(
    pipeline: GPURenderPipeline,
    group: GPUBindGroup,
    offset: number,
    target: TextureView,
    area: number[],
  ): void {
    const pass = this.commands().beginRenderPass({
      label: "tenon image",
      colorAttachments: [{ view: target.view!, loadOp: "load", storeOp: "store" }],
    });
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, group, [offset]);
    pass.setScissorRect(area[0], area[1], area[2], area[3]);
    pass.draw(3);
    pass.end();
  }

  reset(): void {
    this.gpu.openEncoders -= Number(Boolean(this.#commands));
    this.#commands = this.#pass = this.#failure = undefined;
    this.gpu.sweep();
  }

  flush(): void {
    try {
      if (this.#failure) {
        throw this.#failure as Error;
      }
      this.gpu.status();
      this.gpu.watched().queue.submit([this.commands().finish()]);
    } finally {
      this.reset();
    }
  }
}
