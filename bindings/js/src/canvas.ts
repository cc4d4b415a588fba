// An image's elements for a session without WebGPU. A canvas does the cropping and the resizing.
import type { Tensor } from "onnxruntime-common";

import { TenonError } from "./core/error.js";
import {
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

function drawable(source: ImageSource): CanvasImageSource {
  if (!(source instanceof ImageData)) {
    return source;
  }
  const canvas = new OffscreenCanvas(source.width, source.height);
  canvas.getContext("2d")!.putImageData(source, 0, 0);
  return canvas;
}

function draw(
  source: ImageSource,
  options: ImageOptions,
  width: number,
  height: number,
): ImageData {
  const whole = sizeOf(source);
  const area = options.area ?? { x: 0, y: 0, width: whole[0], height: whole[1] };
  if (area.x + area.width > whole[0] || area.y + area.height > whole[1]) {
    throw new TenonError(
      "argument",
      `the area reaches outside the image, which is ${whole.join(" by ")}`,
    );
  }
  const context = new OffscreenCanvas(width, height).getContext("2d", {
    willReadFrequently: true,
  })!;
  context.imageSmoothingEnabled = options.filter !== "nearest";
  context.imageSmoothingQuality = options.filter === "antialiased" ? "high" : "low";
  context.drawImage(drawable(source), area.x, area.y, area.width, area.height, 0, 0, width, height);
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

export function imagePixels(tensor: Tensor): ArrayBufferView {
  const { source, options } = images.get(tensor)!;
  const { dims } = tensor;
  const isLast = options.channelsLast && dims.length > 2;
  const [height, width] = isLast ? dims.slice(-3, -1) : dims.slice(-2);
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
  const { data } = draw(source!, options, width, height);
  const elements = newElements(tensor.type, tensor.size);
  const [means, scales] = [perChannel(options.mean, 0), perChannel(options.scale, 1)];
  for (let channel = 0; channel < count; channel++) {
    const component = "rgba".indexOf(letters[channel]);
    for (let pixel = 0, at = 0; pixel < width * height; pixel++, at += MAX_CHANNELS) {
      const value =
        component < 0
          ? LUMA[0] * data[at] + LUMA[1] * data[at + 1] + LUMA[2] * data[at + 2]
          : data[at + component];
      elements[isLast ? pixel * count + channel : channel * width * height + pixel] =
        (value / 255 - means[channel]) * scales[channel];
    }
  }
  return elements;
}
