// What a 2D canvas does for images: it crops and resizes them for a session without WebGPU, and
// stands in for the sources that a browser's WebGPU does not take.
import type { Tensor } from "onnxruntime-common";

import { placement } from "./boxes.js";
import { TenonError } from "./core/error.js";
import {
  type Area,
  channelCount,
  type ImageOptions,
  images,
  type ImageSource,
  MAX_CHANNELS,
  perChannel,
  sizeOf,
} from "./images.js";
import { elementsOf } from "./types.js";

const LUMA = [0.299, 0.587, 0.114];

/** Bytes that need no conversion. A canvas would round the colours of translucent pixels. */
function isPlainData(source: ImageSource): source is ImageData {
  return (
    "data" in source && source.data.BYTES_PER_ELEMENT === 1 && source.colorSpace !== "display-p3"
  );
}

function onCanvas(source: ImageSource): OffscreenCanvas {
  const canvas = new OffscreenCanvas(...sizeOf(source));
  const context = canvas.getContext("2d")!;
  if ("data" in source) {
    context.putImageData(source, 0, 0);
  } else {
    context.drawImage(source, 0, 0);
  }
  return canvas;
}

/** The texture is rgba8unorm, and of the source's size. */
export function copyToTexture(queue: GPUQueue, source: ImageSource, texture: GPUTexture): void {
  const size = sizeOf(source);
  if (isPlainData(source)) {
    queue.writeTexture({ texture }, source.data, { bytesPerRow: MAX_CHANNELS * size[0] }, size);
    return;
  }
  try {
    queue.copyExternalImageToTexture({ source }, { texture }, size);
  } catch (error) {
    if (!(error instanceof TypeError)) {
      throw error;
    }
    // Firefox takes no video, VideoFrame or ImageData.
    queue.copyExternalImageToTexture({ source: onCanvas(source) }, { texture }, size);
  }
}

function draw(
  source: ImageSource,
  options: ImageOptions,
  area: Area,
  { width, height }: Area,
): ImageData {
  const whole = sizeOf(source);
  if (area.x + area.width > whole[0] || area.y + area.height > whole[1]) {
    throw new TenonError(
      "argument",
      `the area reaches outside the image, which is ${whole.join(" by ")}`,
    );
  }
  const isAsItIs = !options.area && width === whole[0] && height === whole[1];
  if (isAsItIs && isPlainData(source)) {
    return source;
  }
  const drawable = "data" in source ? onCanvas(source) : source;
  const context = new OffscreenCanvas(width, height).getContext("2d", {
    willReadFrequently: true,
  })!;
  context.imageSmoothingEnabled = options.filter !== "nearest";
  context.imageSmoothingQuality = options.filter === "antialiased" ? "high" : "low";
  context.drawImage(drawable, area.x, area.y, area.width, area.height, 0, 0, width, height);
  return context.getImageData(0, 0, width, height);
}

function newElements(type: string, count: number): Float32Array | Uint8ClampedArray {
  if (type !== "float16") {
    return type === "uint8" ? new Uint8ClampedArray(count) : new Float32Array(count);
  }
  const halves = elementsOf(type, new ArrayBuffer(2 * count));
  if (halves instanceof Uint16Array) {
    throw new TenonError("unsupported", "an image as float16 needs WebGPU, or Float16Array");
  }
  return halves as Float32Array;
}

/** A component of -1 is grey. */
function levelAt(data: ArrayLike<number>, at: number, component: number): number {
  return component < 0
    ? LUMA[0] * data[at] + LUMA[1] * data[at + 1] + LUMA[2] * data[at + 2]
    : data[at + component];
}

export function imagePixels(tensor: Tensor): ArrayBufferView {
  const { source, options } = images.get(tensor)!;
  const { dims } = tensor;
  const isLast = options.channelsLast && dims.length > 2;
  const { area, sides, picture } = placement(tensor);
  const [width, height] = sides;
  const count = channelCount(dims, options);
  const letters = options.channels ?? "rgba".slice(0, count);
  if (
    letters.length !== count ||
    !/^([rgba]{1,4}|y)$/.test(letters) ||
    count * height * width !== tensor.size
  ) {
    throw new TenonError(
      "argument",
      `[${dims.join()}] is not one image of the channels "${letters}"`,
    );
  }
  const { data } = draw(source!, options, area, picture);
  const elements = newElements(tensor.type, tensor.size);
  const [means, scales] = [perChannel(options.mean, 0), perChannel(options.scale, 1)];
  const fills = perChannel(options.fill, 0);
  const { flipX, flipY } = options;
  for (let channel = 0; channel < count; channel++) {
    const component = "rgba".indexOf(letters[channel]);
    for (let y = -picture.y, pixel = 0; y < height - picture.y; y++) {
      const row = (flipY ? picture.height - 1 - y : y) * picture.width;
      for (let x = -picture.x; x < width - picture.x; x++, pixel++) {
        const at = MAX_CHANNELS * (row + (flipX ? picture.width - 1 - x : x));
        const isBar = x < 0 || y < 0 || x >= picture.width || y >= picture.height;
        const texel = isBar ? fills[channel] : levelAt(data, at, component) / 255;
        elements[isLast ? pixel * count + channel : channel * width * height + pixel] =
          (texel - means[channel]) * scales[channel];
      }
    }
  }
  return elements;
}
