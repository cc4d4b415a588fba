// Pipelines, which compile in the background and side by side, unless a run cannot wait for that.
import { Status } from "../core/abi.js";
import type { Signal } from "../core/signals.js";
import type { Gpu } from "./gpu.js";

/** Stands for the format of a video frame. */
export const EXTERNAL = "video" as GPUTextureFormat;

/** By GpuFormat. */
export const FORMATS: readonly GPUTextureFormat[] = [
  "rgba8unorm",
  "rgba8unorm-srgb",
  "bgra8unorm",
  "bgra8unorm-srgb",
  "rgba16float",
  "r32float",
  "r8unorm",
  "rg8unorm",
  "r16unorm",
  "rg16unorm",
  "r16uint",
  "rg16uint",
  "r16float",
  "rg16float",
  "rgba32float",
  "rgb10a2unorm",
  "rg11b10ufloat",
  "depth16unorm",
  "depth24plus",
  "depth24plus-stencil8",
  "depth32float",
  "depth32float-stencil8",
  EXTERNAL,
];

/** As GpuPipelineKind. */
const Kind = { compute: 0, load: 1, store: 2, draw: 3 };
const Stage = { fragment: 2, compute: 4 };
const WriteMask = { colour: 7, all: 15 };

export interface Layout {
  kind: number;
  bindingCount: number;
  format: GPUTextureFormat;
  /** A bit for each binding of a buffer that is not read-only. */
  writable: number;
  keepsAlpha: number;
}

function entryOf(
  { kind, format, writable }: Layout,
  binding: number,
): Partial<GPUBindGroupLayoutEntry> {
  if (binding === 0) {
    return { buffer: { type: "uniform", hasDynamicOffset: true } };
  }
  if (binding === 1 && kind === Kind.store) {
    return { storageTexture: { format } };
  }
  if (binding >= 2 && kind === Kind.load) {
    return format === EXTERNAL
      ? { externalTexture: {} }
      : { texture: { sampleType: format.endsWith("uint") ? "uint" : "unfilterable-float" } };
  }
  const isWritten = ((writable >> binding) & 1) === 1;
  return { buffer: { type: isWritten ? "storage" : "read-only-storage" } };
}

function groupLayout(gpu: Gpu, layout: Layout): GPUBindGroupLayout {
  const key = Object.values(layout).join();
  const visibility = layout.kind === Kind.draw ? Stage.fragment : Stage.compute;
  const made =
    gpu.layouts.get(key) ??
    gpu.watched().createBindGroupLayout({
      label: "tenon layout",
      entries: Array.from({ length: layout.bindingCount }, (_, binding) => ({
        binding,
        visibility,
        ...entryOf(layout, binding),
      })),
    });
  gpu.layouts.set(key, made);
  return made;
}

/** A pipeline's own error says only that its module is invalid. */
async function withReasons<T>(module: GPUShaderModule, compiling: Promise<T>): Promise<T> {
  try {
    return await compiling;
  } catch (cause) {
    const { messages } = await module.getCompilationInfo();
    const first = messages.find(({ type }) => type === "error");
    throw first ? new Error(`line ${first.lineNum}: ${first.message}`, { cause }) : cause;
  }
}

type Compiled = GPUComputePipeline | GPURenderPipeline;
type Descriptor = GPUComputePipelineDescriptor | GPURenderPipelineDescriptor;

export class Pipeline {
  readonly layout: GPUBindGroupLayout;
  readonly readsFrames: boolean;
  readonly #gpu: Gpu;
  readonly #descriptor: Descriptor;
  readonly #background: Signal<Compiled> | undefined;
  #immediate: Compiled | undefined;

  constructor(gpu: Gpu, label: string, code: string, layout: Layout) {
    const device = gpu.watched();
    const module = device.createShaderModule({ label, code });
    this.#gpu = gpu;
    this.layout = groupLayout(gpu, layout);
    this.readsFrames = layout.format === EXTERNAL;
    const writeMask = layout.keepsAlpha ? WriteMask.colour : WriteMask.all;
    const common = {
      label,
      layout: device.createPipelineLayout({ bindGroupLayouts: [this.layout] }),
    };
    this.#descriptor =
      layout.kind === Kind.draw
        ? {
            ...common,
            vertex: { module, entryPoint: "corner" },
            fragment: {
              module,
              entryPoint: "main",
              targets: [{ format: layout.format, writeMask }],
            },
          }
        : { ...common, compute: { module, entryPoint: "main" } };
    if (gpu.urgentRuns) {
      this.#compileOnQueue();
    } else {
      this.#background = this.#compileInBackground(module);
    }
  }

  #compileInBackground(module: GPUShaderModule): Signal<Compiled> {
    const [gpu, descriptor] = [this.#gpu, this.#descriptor];
    const compiling = withReasons<Compiled>(
      module,
      "vertex" in descriptor
        ? gpu.device.createRenderPipelineAsync(descriptor)
        : gpu.device.createComputePipelineAsync(descriptor),
    );
    const signal = gpu.signal(compiling, "a kernel does not compile");
    const ended: Promise<unknown> = Promise.allSettled([compiling]).then(() =>
      gpu.compiling.delete(ended),
    );
    gpu.compiling.add(ended);
    return signal;
  }

  /** The pipeline can be used at once: the browser holds the device's later commands until then. */
  #compileOnQueue(): void {
    const [device, descriptor] = [this.#gpu.watched(), this.#descriptor];
    this.#immediate =
      "vertex" in descriptor
        ? device.createRenderPipeline(descriptor)
        : device.createComputePipeline(descriptor);
  }

  status(): Status {
    if (!this.#immediate && this.#gpu.urgentRuns && this.#background!.status() === Status.pending) {
      this.#compileOnQueue();
    }
    return this.#immediate ? Status.ok : this.#background!.status();
  }

  /** Throws unless it is ready. */
  get compiled(): GPUComputePipeline & GPURenderPipeline {
    this.status();
    return (this.#immediate ?? this.#background!.value) as GPUComputePipeline & GPURenderPipeline;
  }
}
