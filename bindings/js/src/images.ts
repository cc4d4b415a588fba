// Tensors that stand for a texture, or for an image, a canvas or a video frame.
import { Tensor } from "onnxruntime-common";

import { TenonError } from "./core/error.js";
import { withForm } from "./types.js";

/** How pixels map to elements: `element = (texel - mean) * scale`, for texels from 0 to 1. */
export interface ImageOptions {
  /**
   * By default `[1, 3, height, width]`, of the area. Other sizes resize the image, and a batch takes
   * an image from each layer of a texture.
   */
  dims?: readonly number[];
  /** By default float32. */
  dataType?: "float32" | "float16" | "uint8";
  /** A letter from "rgba" for each channel, such as "bgr"; or "y" for grey. */
  channels?: string;
  /** Whether `dims` ends in `[height, width, channels]`. */
  channelsLast?: boolean;
  /** One number for all channels, or one for each. A scale cannot be 0. */
  mean?: number | readonly number[];
  scale?: number | readonly number[];
  /** By default the whole image. */
  area?: Area;
  /** By default bilinear. "antialiased" is wider when it shrinks, so that all pixels count. */
  filter?: "bilinear" | "nearest" | "antialiased";
  /**
   * By default "stretch". A letterbox keeps the aspect ratio, between two bars or at the top left.
   * An input's bars hold `fill`. An output's are dropped, and the rest fills the area.
   */
  fit?: "stretch" | "letterbox" | "letterbox-top-left";
  /** A texel's value: one number for all channels, or one for each. */
  fill?: number | readonly number[];
  /** Whether the tensor's first column is the area's last. */
  flipX?: boolean;
  flipY?: boolean;
  /** For an output: the target's alpha is left alone. That needs the usage RENDER_ATTACHMENT. */
  keepAlpha?: boolean;
}

export interface Area {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface TextureOptions extends ImageOptions {
  mipLevel?: number;
  layer?: number;
  /** For an sRGB format: texels are linear light, not the stored values. */
  linear?: boolean;
  /**
   * With this the texture is a video's luma, and texels are seen as RGB. NV12 is r8unorm and
   * rg8unorm. P010 is r16uint and rg16uint, or r16unorm and rg16unorm.
   */
  chroma?: GPUTexture;
  /** For video; by default "bt709". */
  matrix?: "bt709" | "bt601" | "bt2020";
  /** For video: where a chroma sample lies among its four pixels; by default "left". */
  siting?: "left" | "center" | "top-left";
  /** For video: 0 to 255, not 16 to 235, or their like in 10 bits. */
  fullRange?: boolean;
}

export type ImageSource =
  | ImageBitmap
  | ImageData
  | HTMLImageElement
  | HTMLVideoElement
  | HTMLCanvasElement
  | OffscreenCanvas
  | VideoFrame;

export interface Image {
  texture?: GPUTexture;
  canvas?: GPUCanvasContext;
  source?: ImageSource;
  options: TextureOptions;
  /** The width and height that it had when the tensor was made. */
  size: number[];
}

/** By the values of the C API's enums. */
export const CHOICES = {
  filter: ["bilinear", "nearest", "antialiased"],
  fit: ["stretch", "letterbox", "letterbox-top-left"],
  matrix: ["bt709", "bt601", "bt2020"],
  siting: ["left", "center", "top-left"],
};
export const MAX_CHANNELS = 4;
const USUAL_CHANNELS = "rgb";

export const images = new WeakMap<Tensor, Image>();

export function sizeOf(source: ImageSource): [width: number, height: number] {
  if (typeof source !== "object" || (source as unknown) === null) {
    throw new TypeError("the source must be an image, a canvas, ImageData or a video frame");
  }
  const size: [number, number] =
    "videoWidth" in source
      ? [source.videoWidth, source.videoHeight]
      : "naturalWidth" in source
        ? [source.naturalWidth, source.naturalHeight]
        : "displayWidth" in source
          ? [source.displayWidth, source.displayHeight]
          : [source.width, source.height];
  if (!size[0] || !size[1]) {
    throw new TenonError("argument", "the image is empty: it has not loaded yet, or was closed");
  }
  return size;
}

export function perChannel(value: ImageOptions["mean"], fallback: number): number[] {
  return Array.from({ length: MAX_CHANNELS }, (_, channel) =>
    typeof value === "number" ? value : (value?.[channel] ?? fallback),
  );
}

export function channelCount(dims: readonly number[], { channelsLast }: ImageOptions): number {
  return dims.at(channelsLast && dims.length > 2 ? -1 : -3) ?? 1;
}

function checkNormalisation({ mean = 0, scale = 1, fill = 0 }: ImageOptions, count: number): void {
  for (const [name, value] of Object.entries({ mean, scale, fill })) {
    const numbers = typeof value === "number" ? [value] : Array.from(value);
    if (!numbers.every(Number.isFinite) || (typeof value !== "number" && value.length !== count)) {
      throw new TypeError(`${name} must be a finite number, or ${count}: one for each channel`);
    }
  }
  // The core would take it for the default, which is 1.
  if (perChannel(scale, 1).map(Math.fround).includes(0)) {
    throw new TypeError("scale must not be 0");
  }
}

function checkOptions(options: TextureOptions): void {
  const { area, dataType } = options;
  for (const [name, choices] of Object.entries(CHOICES)) {
    const choice = options[name as keyof typeof CHOICES];
    if (choice && !choices.includes(choice)) {
      throw new TypeError(`the ${name} must be one of ${choices.join(", ")}`);
    }
  }
  if (dataType && !["float32", "float16", "uint8"].includes(dataType)) {
    throw new TypeError("an image's dataType must be float32, float16 or uint8");
  }
  const least = area ? [area.x, area.y, area.width - 1, area.height - 1] : [];
  if (!least.every((number) => number === number >>> 0)) {
    throw new TypeError("an area must be in whole pixels, not negative and not empty");
  }
}

function imageTensor(image: Image): Tensor {
  const { area, channels, channelsLast, dataType } = image.options;
  checkOptions(image.options);
  const sides = [area?.height ?? image.size[1], area?.width ?? image.size[0]];
  const count = (channels ?? USUAL_CHANNELS).length;
  const dims = image.options.dims ?? (channelsLast ? [1, ...sides, count] : [1, count, ...sides]);
  checkNormalisation(image.options, channelCount(dims, image.options));
  const texture = (image.texture ?? image.canvas ?? image.source) as WebGLTexture;
  const tensor = Tensor.fromTexture(texture, { width: 1, height: 1 });
  images.set(tensor, image);
  return withForm(tensor, { type: dataType ?? "float32", dims });
}

/**
 * An input or an output in a texture of the session's device. Keep it between runs.
 * An input needs the usage TEXTURE_BINDING; an output STORAGE_BINDING, RENDER_ATTACHMENT or COPY_DST.
 */
export function fromGpuTexture(texture: GPUTexture, options: TextureOptions = {}): Tensor {
  const sides = [texture.width, texture.height];
  const size = sides.map((side) => Math.max(side >> (options.mipLevel ?? 0), 1));
  return imageTensor({ texture, options: { ...options }, size });
}

/**
 * An output that is drawn on a canvas, in whichever frame the run gets that far. The context needs
 * the session's device, and the usage RENDER_ATTACHMENT (the default) or COPY_DST.
 */
export function fromGpuCanvas(context: GPUCanvasContext, options: ImageOptions = {}): Tensor {
  if (typeof (context as Partial<GPUCanvasContext> | null)?.getCurrentTexture !== "function") {
    throw new TypeError('the context must be what a canvas\'s getContext("webgpu") gives');
  }
  return imageTensor({ canvas: context, options: { ...options }, size: sizeOf(context.canvas) });
}

/** An input that each `run` takes from the source as it is then. On WebGPU it is not read back. */
export function fromImageSource(source: ImageSource, options: ImageOptions = {}): Tensor {
  return imageTensor({ source, options: { ...options }, size: sizeOf(source) });
}
