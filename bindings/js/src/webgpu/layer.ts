// The device layer of the core's WebGPU provider. core/gpu.c declares these functions.
import type { Pointer, Status } from "../core/abi.js";
import { TenonError } from "../core/error.js";
import { bytesAt, c, fallible, store, stringAt, unshared } from "../core/heap.js";
import { give, held, release, retain } from "../core/objects.js";
import { WIDTHS } from "../core/struct.js";
import { StandIn } from "./canvas-target.js";
import { Encoder, type TextureView } from "./encoder.js";
import { type Gpu, TextureUsage } from "./gpu.js";
import { FORMATS, Pipeline } from "./pipelines.js";

const gpuAt = held as (id: number) => Gpu;
const bufferAt = held as (id: number) => GPUBuffer;
const viewAt = held as (id: number) => TextureView;
const pipelineAt = held as (id: number) => Pipeline;
const queriesAt = held as (id: number) => GPUQuerySet;
const encoderAt = held as (id: number) => Encoder;

function groupAt(id: number): GPUBindGroup {
  const group = held(id) as GPUBindGroup | (() => GPUBindGroup);
  return typeof group === "function" ? group() : group;
}

export function wholeWords(bytes: number): number {
  return Math.ceil(bytes / WIDTHS.u32) * WIDTHS.u32;
}

function mapped(buffer: number, bytes: number): Uint8Array {
  return new Uint8Array(bufferAt(buffer).getMappedRange(0, wholeWords(bytes)), 0, bytes);
}

/** Takes a download that was bound for `destination` in the module's memory, or gives false. */
type Receiver = (destination: Pointer, bytes: Uint8Array) => boolean;
let receiver: Receiver | undefined;

/** Offers `receive` the downloads that complete during the call. */
export function receiving<T>(receive: Receiver, call: () => T): T {
  receiver = receive;
  try {
    return call();
  } finally {
    receiver = undefined;
  }
}

function command(
  encode: (encoder: Encoder, ...numbers: number[]) => unknown,
): (id: number, ...numbers: number[]) => void {
  return (id, ...numbers) => {
    try {
      encode(encoderAt(id), ...numbers);
    } catch (error) {
      encoderAt(id).fail(error);
    }
  };
}

function createBuffer(
  id: number,
  label: Pointer,
  usage: number,
  size: number,
  result: Pointer,
): void {
  const gpu = gpuAt(id);
  const buffer = gpu.createBuffer(stringAt(label), usage, size);
  give(result, buffer, () => gpu.destroy(buffer));
}

function viewTexture(
  gpu: number,
  id: number,
  mipLevel: number,
  layer: number,
  facts: Pointer,
  result: Pointer,
): void {
  const texture = held(id) as GPUTexture | StandIn;
  const format = FORMATS.indexOf(texture.format);
  if (format < 0) {
    const names = FORMATS.slice(0, -1).join(", ");
    throw new TenonError("argument", `the texture's format must be one of ${names}`);
  }
  if (texture.dimension !== "2d" || texture.sampleCount > 1) {
    throw new TenonError("argument", "the texture must be 2D, and not multisampled");
  }
  if (mipLevel >>> 0 >= texture.mipLevelCount || layer >>> 0 >= texture.depthOrArrayLayers) {
    throw new TenonError(
      "argument",
      `the texture has no mip level ${mipLevel} in a layer ${layer}`,
    );
  }
  const sides = [texture.width, texture.height].map((side) => Math.max(side >> mipLevel, 1));
  [format, ...sides, texture.depthOrArrayLayers, texture.usage].forEach((fact, at) =>
    store("u32", facts + at * WIDTHS.u32, fact),
  );
  if (texture instanceof StandIn) {
    give(result, texture.view());
    return;
  }
  gpuAt(gpu).watched();
  const view =
    texture.usage & (TextureUsage.binding | TextureUsage.storage | TextureUsage.attachment)
      ? texture.createView({
          label: "tenon image",
          dimension: "2d",
          aspect: texture.format.startsWith("depth") ? "depth-only" : "all",
          baseMipLevel: mipLevel,
          mipLevelCount: 1,
          baseArrayLayer: layer,
          arrayLayerCount: 1,
        })
      : undefined;
  give(result, { texture, view, mipLevel, layer } satisfies TextureView);
}

/** Each binding is three doubles: the object, and for a buffer the offset and the size. */
function createGroup(
  gpu: number,
  pipeline: number,
  bindings: Pointer,
  count: number,
  result: Pointer,
): void {
  const numbers = new Float64Array(c.memory.buffer, bindings >>> 0, 3 * count).slice();
  const { layout, readsFrames } = pipelineAt(pipeline);
  const create = () => {
    const entries = Array.from({ length: count }, (_, binding) => {
      const [id, offset, size] = numbers.subarray(3 * binding);
      return { binding, resource: viewAt(id).view ?? { buffer: bufferAt(id), offset, size } };
    });
    return gpuAt(gpu).watched().createBindGroup({ label: "tenon bindings", layout, entries });
  };
  // Each video frame is another texture, so its group is made when it is used.
  give(result, readsFrames ? create : create());
}

export const gpuImports = {
  retain,
  release,
  status: fallible((id: number) => (held(id) as { status(): Status }).status()),

  createBuffer: fallible(createBuffer),
  bufferUsage: (buffer: number): number => bufferAt(buffer).usage,
  bufferSize: (buffer: number): number => bufferAt(buffer).size,
  write: fallible((gpu: number, buffer: number, offset: number, data: Pointer, bytes: number) => {
    gpuAt(gpu)
      .watched()
      .queue.writeBuffer(bufferAt(buffer), offset, unshared(bytesAt(data, bytes)));
  }),
  map: fallible((gpu: number, buffer: number, mode: number, bytes: number, result: Pointer) => {
    gpuAt(gpu).watched();
    give(
      result,
      gpuAt(gpu).signal(bufferAt(buffer).mapAsync(mode, 0, bytes), "a buffer cannot be mapped"),
    );
  }),
  put: fallible((buffer: number, source: Pointer, bytes: number) =>
    mapped(buffer, bytes).set(bytesAt(source, bytes)),
  ),
  get: fallible((buffer: number, destination: Pointer, size: number) => {
    const bytes = mapped(buffer, size);
    if (!receiver?.(destination, bytes)) {
      bytesAt(destination, size).set(bytes);
    }
  }),
  unmap: fallible((buffer: number) => bufferAt(buffer).unmap()),
  viewTexture: fallible(viewTexture),

  createPipeline: fallible(
    (
      gpu: number,
      label: Pointer,
      code: Pointer,
      kind: number,
      bindingCount: number,
      format: number,
      writable: number,
      keepsAlpha: number,
      result: Pointer,
    ) => {
      const layout = { kind, bindingCount, format: FORMATS[format], writable, keepsAlpha };
      give(result, new Pipeline(gpuAt(gpu), stringAt(label), stringAt(code), layout));
    },
  ),
  createGroup: fallible(createGroup),
  createQueries: fallible((id: number, count: number, result: Pointer) => {
    const gpu = gpuAt(id);
    const queries = gpu
      .watched()
      .createQuerySet({ label: "tenon times", type: "timestamp", count });
    give(result, queries, () => gpu.destroy(queries));
  }),

  createEncoder: fallible((gpu: number, result: Pointer) => {
    const encoder = new Encoder(gpuAt(gpu));
    give(result, encoder, () => encoder.reset());
  }),
  reset: (encoder: number): void => encoderAt(encoder).reset(),
  flush: fallible((encoder: number) => encoderAt(encoder).flush()),
  beginTimed: command((encoder, queries, first) =>
    encoder.beginPass({
      querySet: queriesAt(queries),
      beginningOfPassWriteIndex: first,
      endOfPassWriteIndex: first + 1,
    }),
  ),
  endPass: command((encoder) => encoder.endPass()),
  dispatch: command((encoder, pipeline, group, offset, x, y) =>
    encoder.dispatch(pipelineAt(pipeline).compiled, groupAt(group), offset, x, y),
  ),
  draw: command((encoder, pipeline, group, offset, target, ...area) =>
    encoder.draw(pipelineAt(pipeline).compiled, groupAt(group), offset, viewAt(target), area),
  ),
  copy: command((encoder, source, from, destination, to, bytes) =>
    encoder.commands().copyBufferToBuffer(bufferAt(source), from, bufferAt(destination), to, bytes),
  ),
  copyToTexture: command((encoder, source, bytesPerRow, target, x, y, width, height) => {
    const { texture, mipLevel, layer } = viewAt(target);
    encoder
      .commands()
      .copyBufferToTexture(
        { buffer: bufferAt(source), bytesPerRow },
        { texture, mipLevel, origin: [x, y, layer] },
        [width, height],
      );
  }),
  resolve: command((encoder, queries, count, destination) =>
    encoder.commands().resolveQuerySet(queriesAt(queries), 0, count, bufferAt(destination), 0),
  ),
  fence: fallible((id: number, result: Pointer) => {
    const gpu = gpuAt(id);
    give(result, gpu.signal(gpu.device.queue.onSubmittedWorkDone(), "the GPU did not finish"));
  }),
};
