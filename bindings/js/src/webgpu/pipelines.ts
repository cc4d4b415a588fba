// Pipelines, which compile in the background and side by side.
import type { Status } from "../core/abi.js";
import type { Signal } from "../core/signals.js";
import type { Gpu } from "./gpu.js";

/** By GpuFormat. */
export const FORMATS: readonly GPUTextureFormat[] = [
  "rgba8unorm",
  "rgba8unorm-srgb",
  "bgra8unorm",
  "bgra8unorm-srgb",
  "rgba16float",
  "r32float",
];

/** As GpuPipelineKind. */
const Kind = { compute: 0, load: 1, store: 2, draw: 3, checked: 4 };
const Stage = { fragment: 2, compute: 4 };

export interface Layout {
  kind: number;
  bindingCount: number;
  format: GPUTextureFormat;
}

function entryOf({ kind, format }: Layout, binding: number): Partial<GPUBindGroupLayoutEntry> {
  if (binding === 0) {
    return { buffer: { type: "uniform", hasDynamicOffset: true } };
  }
  if (binding === 1 && kind === Kind.store) {
    return { storageTexture: { format } };
  }
  if (binding === 2 && kind === Kind.load) {
    return { texture: { sampleType: "unfilterable-float" } };
  }
  const isWritten = binding === 1 ? kind !== Kind.draw : binding === 2 && kind === Kind.checked;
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

export class Pipeline {
  readonly layout: GPUBindGroupLayout;
  readonly signal: Signal<GPUComputePipeline | GPURenderPipeline>;

  constructor(gpu: Gpu, label: string, code: string, layout: Layout) {
    const device = gpu.watched();
    const module = device.createShaderModule({ label, code });
    this.layout = groupLayout(gpu, layout);
    const common = {
      label,
      layout: device.createPipelineLayout({ bindGroupLayouts: [this.layout] }),
    };
    const compiling = withReasons<GPUComputePipeline | GPURenderPipeline>(
      module,
      layout.kind === Kind.draw
        ? device.createRenderPipelineAsync({
            ...common,
            vertex: { module, entryPoint: "corner" },
            fragment: { module, entryPoint: "main", targets: [{ format: layout.format }] },
          })
        : device.createComputePipelineAsync({ ...common, compute: { module, entryPoint: "main" } }),
    );
    this.signal = gpu.signal(compiling, "a kernel does not compile");
    const ended: Promise<unknown> = Promise.allSettled([compiling]).then(() =>
      gpu.compiling.delete(ended),
    );
    gpu.compiling.add(ended);
  }

  status(): Status {
    return this.signal.status();
  }

  /** Throws unless it is ready. */
  get compiled(): GPUComputePipeline & GPURenderPipeline {
    this.status();
    return this.signal.value as GPUComputePipeline & GPURenderPipeline;
  }
}
