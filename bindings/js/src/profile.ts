// Kernel times, as Tenon's records and as those of onnxruntime-web.
import type { Env } from "onnxruntime-common";

import { type Pointer, ProfileRecord, ProfileTensor } from "./core/abi.js";
import { c, loadArray, loadStruct, stringAt } from "./core/heap.js";
import { held } from "./core/objects.js";
import { env } from "./env.js";
import { providerName } from "./providers.js";
import { typeName } from "./types.js";

/** One kernel, which may cover several of the model's nodes. */
export interface KernelProfile {
  provider: string;
  kernel: string;
  nodes: { index: number; name: string; opType: string }[];
  inputs: Env.WebGpuProfilingDataV1TensorMetadata[];
  outputs: Env.WebGpuProfilingDataV1TensorMetadata[];
  /** In nanoseconds from the start of the run. */
  startTime: number;
  endTime: number;
}

type Tensors = KernelProfile["inputs"];

function tensorsAt(pointer: Pointer, count: number): Tensors {
  return Array.from({ length: count }, (_, index) => {
    const { type, rank, shape } = loadStruct(ProfileTensor, pointer + index * ProfileTensor.bytes);
    return { dims: loadArray("i64", shape, rank), dataType: typeName(type) };
  });
}

/** `list` is the run's array to fill. */
export function hostProfile(list: number, profile: Pointer): void {
  for (let index = 0; index < c.tenon_profile_count(profile); index++) {
    const record = loadStruct(ProfileRecord, c.tenon_profile_get(profile, index));
    const names = loadArray("u32", record.nodeNames, record.nodeCount).map(stringAt);
    const types = loadArray("u32", record.opTypes, record.nodeCount).map(stringAt);
    (held(list) as KernelProfile[]).push({
      provider: providerName(stringAt(record.provider)),
      kernel: stringAt(record.kernel),
      nodes: loadArray("u32", record.nodes, record.nodeCount).map((node, at) => ({
        index: node,
        name: names[at],
        opType: types[at],
      })),
      inputs: tensorsAt(record.inputs, record.inputCount),
      outputs: tensorsAt(record.outputs, record.outputCount),
      startTime: record.startNs,
      endTime: record.endNs,
    });
  }
}

export function wantsGpuProfile(): boolean {
  const flags: Partial<Env.WebGpuFlags> = env.webgpu;
  return (
    (flags.profiling?.mode ?? (flags as { profilingMode?: string }).profilingMode) === "default"
  );
}

function describe(tensors: Tensors): string {
  return tensors.map(({ dims, dataType }) => `${dataType}[${dims.join()}]`).join(" ");
}

export function printKernel({ provider, kernel, nodes, ...rest }: KernelProfile): void {
  const covered = nodes.map(({ name, opType }) => `${opType} "${name}"`).join(", ");
  console.log(
    `[profiling] ${provider} ${kernel} (${covered}): ${describe(rest.inputs)} -> ` +
      `${describe(rest.outputs)}, ${rest.endTime - rest.startTime} ns`,
  );
}

let firstRunMs: number | undefined;

/** Gives `env.webgpu.profiling` its records, whose times count from the first profiled run. */
export function reportGpuProfile(kernels: readonly KernelProfile[], runStartMs: number): void {
  const { ondata } = (env.webgpu as Partial<Env.WebGpuFlags>).profiling ?? {};
  firstRunMs ??= runStartMs;
  const shift = Math.max(Math.round((runStartMs - firstRunMs) * 1e6), 0);
  for (const each of kernels.filter(({ provider }) => provider === "webgpu")) {
    if (!ondata) {
      printKernel(each);
      continue;
    }
    ondata({
      version: 1,
      inputsMetadata: each.inputs,
      outputsMetadata: each.outputs,
      kernelId: each.nodes.at(0)?.index ?? -1,
      kernelType: each.nodes.map(({ opType }) => opType).join("+") || "Copy",
      kernelName: each.nodes.map(({ name }) => name).join("+"),
      programName: each.kernel,
      startTime: each.startTime + shift,
      endTime: each.endTime + shift,
    });
  }
}
