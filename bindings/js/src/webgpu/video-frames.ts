// Video as an input with no copy: the kernel reads the decoder's frame as an external texture.
import type { Scratch } from "../core/heap.js";
import type { ImageSource } from "../images.js";
import { StandIn } from "./canvas-target.js";
import type { TextureView } from "./encoder.js";
import { type Gpu, TextureUsage } from "./gpu.js";
import { EXTERNAL } from "./pipelines.js";

/** It stands for one frame after another, so that the core's tensor over it can be kept. */
export class FrameSlot extends StandIn {
  frame: GPUExternalTexture | undefined;

  constructor(width: number, height: number) {
    super(width, height, EXTERNAL, TextureUsage.binding);
  }

  view(): TextureView {
    const frame = () => this.frame;
    return {
      get view() {
        return frame();
      },
    } as TextureView;
  }

  destroy(): void {
    this.frame = undefined;
  }
}

/**
 * The frame that the source shows now, which lasts as long as the scratch. Undefined for a source
 * that must be copied: one that is no video, is not shown at its own size, or that the browser's
 * WebGPU does not take.
 */
export function importFrame(
  gpu: Gpu,
  source: ImageSource,
  [width, height]: number[],
  scratch: Scratch,
): GPUExternalTexture | undefined {
  if (!("videoWidth" in source || "displayWidth" in source)) {
    return undefined;
  }
  try {
    // The page may close its own frame at once, and the import of a video element lasts one task.
    const frame = new VideoFrame(source);
    scratch.defer(() => frame.close());
    return frame.visibleRect?.width === width && frame.visibleRect.height === height
      ? gpu.watched().importExternalTexture({ label: "tenon image", source: frame })
      : undefined;
  } catch {
    return undefined; // copying reports whatever is wrong with the source itself
  }
}
