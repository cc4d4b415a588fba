// WebGPU for one session: its device, and the page's buffers, textures and images as the core's tensors.
import type { Tensor } from "onnxruntime-common";

import type { Accelerator, Crossing, Faults } from "../accelerator.js";
import { copyToTexture } from "../canvas.js";
import { type Pointer, WebGpuBuffer, WebGpuTexture } from "../core/abi.js";
import { TenonError } from "../core/error.js";
import { c, type Scratch, withScratch } from "../core/heap.js";
import { held, hold, release } from "../core/objects.js";
import { WIDTHS } from "../core/struct.js";
import { bytesOf } from "../host-values.js";
import {
  CHOICES,
  type Image,
  images,
  type ImageSource,
  perChannel,
  sizeOf,
  type TextureOptions,
} from "../images.js";
import { formArguments } from "../types.js";
import { CanvasTarget } from "./canvas-target.js";
import { acquireDevice, type SharedDevice } from "./devices.js";
import { TextureUsage } from "./gpu.js";
import { outputTensor } from "./outputs.js";
import { EXTERNAL } from "./pipelines.js";
import { Uploader } from "./uploads.js";
import { FrameSlot, importFrame } from "./video-frames.js";

/** Bind groups go with a wrapped tensor, so that many of the latest are kept for later runs. */
const KEPT_WRAPS = 256;
const KEPT_TEXTURES = 4;
/** A smaller input may decide a shape, for which the core reads it on the host. */
const LEAST_UPLOAD_BYTES = 64 << 10;

const serials = new WeakMap<object, number>();
let nextSerial = 0;

function serialOf(object: object): number {
  serials.set(object, serials.get(object) ?? nextSerial++);
  return serials.get(object)!;
}

function lend(scratch: Scratch, object: object): number {
  const id = hold(object);
  scratch.defer(() => release(id));
  return id;
}

function textureStruct(scratch: Scratch, texture: number, options: TextureOptions): Pointer {
  const { area, channels, chroma, mipLevel, layer, channelsLast, linear } = options;
  const { fullRange, flipX, flipY, keepAlpha } = options;
  const numberOf = (name: keyof typeof CHOICES) =>
    CHOICES[name].indexOf(options[name] ?? CHOICES[name][0]);
  return scratch.struct(WebGpuTexture, {
    ...{ texture, mipLevel, layer, channelsLast, linear, fullRange, flipX, flipY, keepAlpha },
    x: area?.x,
    y: area?.y,
    width: area?.width,
    height: area?.height,
    mean: perChannel(options.mean, 0),
    scale: perChannel(options.scale, 1),
    fill: perChannel(options.fill, 0),
    channels: channels === undefined ? 0 : scratch.string(channels),
    chroma: chroma && lend(scratch, chroma),
    filter: numberOf("filter"),
    fit: numberOf("fit"),
    matrix: numberOf("matrix"),
    siting: numberOf("siting"),
  });
}

class WebGpuProvider implements Accelerator {
  readonly location = "gpu-buffer";
  readonly context: Pointer;
  readonly canProfile: boolean;
  readonly #shared: SharedDevice;
  readonly #uploader: Uploader;
  /** In the order of their last use. */
  readonly #wraps = new Map<string, Pointer>();
  /** The textures for images that no run is using. */
  readonly #idle: (GPUTexture | FrameSlot)[] = [];

  constructor(shared: SharedDevice) {
    this.#shared = shared;
    this.#uploader = new Uploader(shared.gpu);
    this.context = shared.context;
    this.canProfile = shared.gpu.device.features.has("timestamp-query");
  }

  get loss(): Error | undefined {
    return this.#shared.gpu.loss;
  }

  collectFaults(faults: Faults): void {
    this.#shared.gpu.collectFaults(faults);
  }

  compiled(): Promise<unknown> {
    return Promise.all(this.#shared.gpu.compiling);
  }

  onCreated(): void {
    this.#shared.awaitsSession = false;
  }

  adopt(tensor: Pointer): Tensor {
    return outputTensor(this.#shared, tensor);
  }

  #wrapAnew(object: object, tensor: Tensor, options: TextureOptions | undefined): Pointer {
    return withScratch((scratch) => {
      const id = lend(scratch, object);
      const wrap = options ? c.tenon_webgpu_wrap_texture : c.tenon_webgpu_wrap_buffer;
      const where = options
        ? textureStruct(scratch, id, options)
        : scratch.struct(WebGpuBuffer, { buffer: id });
      return scratch.made((result) =>
        wrap(this.context, where, ...formArguments(scratch, tensor), result),
      );
    });
  }

  #wrapCached(
    object: object,
    tensor: Tensor,
    options?: TextureOptions,
    identity: unknown = serialOf(object),
  ): Pointer {
    const chroma = options?.chroma && serialOf(options.chroma);
    const key = JSON.stringify([identity, tensor.type, tensor.dims, options, chroma]);
    const wrapped = this.#wraps.get(key) ?? this.#wrapAnew(object, tensor, options);
    this.#wraps.delete(key);
    this.#wraps.set(key, wrapped);
    if (this.#wraps.size > KEPT_WRAPS) {
      const [[oldest, evicted]] = this.#wraps;
      this.#wraps.delete(oldest);
      c.tenon_tensor_release(evicted);
    }
    return wrapped;
  }

  /** The texture is the run's alone, since it may start after later ones have been called. */
  #capture(source: ImageSource, scratch: Scratch): GPUTexture | FrameSlot {
    const { gpu } = this.#shared;
    const size = sizeOf(source);
    const frame = importFrame(gpu, source, size, scratch);
    const format = frame ? EXTERNAL : "rgba8unorm";
    const at = this.#idle.findLastIndex(
      (idle) => idle.width === size[0] && idle.height === size[1] && idle.format === format,
    );
    const usage = TextureUsage.binding | TextureUsage.copyTo | TextureUsage.attachment;
    const texture =
      at >= 0
        ? this.#idle.splice(at, 1)[0]
        : frame
          ? new FrameSlot(...size)
          : gpu.watched().createTexture({ label: "tenon image", size, format, usage });
    scratch.defer(() => {
      if (this.#idle.push(texture) > KEPT_TEXTURES) {
        gpu.destroy(this.#idle.shift()!);
      }
    });
    if (texture instanceof FrameSlot) {
      texture.frame = frame;
    } else {
      copyToTexture(gpu.watched().queue, source, texture);
    }
    return texture;
  }

  #wrapImage(
    tensor: Tensor,
    { texture, canvas, source, options }: Image,
    crossing: Crossing,
  ): Pointer {
    const { scratch, awaited, faults } = crossing;
    const { gpu } = this.#shared;
    // Nothing tells a canvas's texture from others, and that one expires when this frame ends.
    if (texture) {
      crossing.isUrgent = true;
      gpu.urgentRuns++;
      scratch.defer(() => gpu.urgentRuns--);
    }
    try {
      if (canvas) {
        const target = new CanvasTarget(canvas, gpu.device);
        return this.#wrapCached(target, tensor, options, [serialOf(canvas), target]);
      }
      return this.#wrapCached(texture ?? this.#capture(source!, scratch), tensor, options);
    } finally {
      gpu.collectFaults(faults);
      awaited.push(() => (gpu.urgentRuns ? [] : [...gpu.compiling]));
    }
  }

  wrap(tensor: Tensor, crossing: Crossing): Pointer | undefined {
    const image = images.get(tensor);
    if (!image && tensor.location !== this.location) {
      return undefined;
    }
    if (!image && typeof (tensor.gpuBuffer as Partial<GPUBuffer>).mapAsync !== "function") {
      throw new TenonError("argument", "a tensor's gpuBuffer must be a GPUBuffer");
    }
    const wrapped = image
      ? this.#wrapImage(tensor, image, crossing)
      : this.#wrapCached(tensor.gpuBuffer, tensor);
    c.tenon_tensor_retain(wrapped);
    crossing.scratch.defer(() => c.tenon_tensor_release(wrapped));
    return wrapped;
  }

  upload(session: Pointer, tensor: Tensor, { scratch, faults }: Crossing): Pointer | undefined {
    const { gpu } = this.#shared;
    const { data } = tensor;
    const size = ArrayBuffer.isView(data) ? data.byteLength : 0;
    // The elements of a bool are made 0 or 1 on their way.
    if (
      size < LEAST_UPLOAD_BYTES ||
      size % WIDTHS.u32 ||
      ["bool", "string"].includes(tensor.type)
    ) {
      return undefined;
    }
    try {
      const target = scratch.tensor((result) =>
        c.js_upload_target(session, ...formArguments(scratch, tensor), result),
      );
      if (!target || c.tenon_tensor_bytes(target) !== size) {
        return undefined; // the other way takes it in pages, or says what is wrong
      }
      const { buffer, offset } = scratch.filled(WebGpuBuffer, (result) =>
        c.tenon_webgpu_get_buffer(target, result),
      );
      this.#uploader.write(held(buffer) as GPUBuffer, offset, bytesOf(data as ArrayBufferView));
      return target;
    } finally {
      gpu.collectFaults(faults);
    }
  }

  release(): void {
    this.#wraps.forEach((wrapped) => c.tenon_tensor_release(wrapped));
    this.#wraps.clear();
    this.#uploader.release();
    this.#idle.splice(0).forEach((texture) => this.#shared.gpu.destroy(texture));
    this.#shared.release();
  }
}

export async function openWebGpu({ device }: { device?: GPUDevice }): Promise<Accelerator> {
  return new WebGpuProvider(await acquireDevice(device, false));
}

/** For a session with no list of providers, which does better on wasm than on a GPU in software. */
export async function openRealGpu(): Promise<Accelerator> {
  return new WebGpuProvider(await acquireDevice(undefined, true));
}
