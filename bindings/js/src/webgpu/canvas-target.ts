// A canvas as an output. Its texture is fetched only as the run's last command is encoded, so the
// run may take any number of frames.
import { TenonError } from "../core/error.js";
import type { TextureView } from "./encoder.js";
import { TextureUsage } from "./gpu.js";

/** In place of a texture that is another one in each frame, with the fields that the core asks for. */
export abstract class StandIn {
  readonly dimension = "2d";
  readonly sampleCount = 1;
  readonly mipLevelCount = 1;
  readonly depthOrArrayLayers = 1;

  constructor(
    readonly width: number,
    readonly height: number,
    readonly format: GPUTextureFormat,
    readonly usage: number,
  ) {}

  abstract view(): TextureView;
}

export class CanvasTarget extends StandIn {
  readonly #context: GPUCanvasContext;

  constructor(context: GPUCanvasContext, device: GPUDevice) {
    const configuration = context.getConfiguration();
    // Other usages need a bind group, which would keep the texture of one frame.
    const usage = (configuration?.usage ?? 0) & (TextureUsage.attachment | TextureUsage.copyTo);
    if (configuration?.device !== device || !usage) {
      throw new TenonError(
        "argument",
        "configure the canvas with the session's device, and the usage RENDER_ATTACHMENT or COPY_DST",
      );
    }
    super(context.canvas.width, context.canvas.height, configuration.format, usage);
    this.#context = context;
  }

  view(): TextureView {
    const context = this.#context;
    return {
      get texture() {
        return context.getCurrentTexture();
      },
      get view() {
        return context.getCurrentTexture().createView({ label: "tenon image" });
      },
      mipLevel: 0,
      layer: 0,
    };
  }
}
