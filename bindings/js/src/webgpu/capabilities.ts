// What a device was opened with, as the core takes it.
import { Type } from "../core/abi.js";

/** Dawn's, and not yet in the standard. */
export const SUBGROUP_MATRIX = "chromium-experimental-subgroup-matrix" as GPUFeatureName;

interface MatrixConfig {
  componentType: string;
  resultComponentType: string;
  M: number;
  N: number;
  K: number;
}

interface AdapterInfo {
  subgroupMinSize?: number;
  subgroupMaxSize?: number;
  subgroupMatrixConfigs?: Iterable<MatrixConfig>;
}

export interface Capabilities {
  hasFloat16: boolean;
  hasInt8Dot: boolean;
  minSubgroup: number;
  maxSubgroup: number;
  /** Each is the types of its operands and its sums, and M, N and K. */
  matrixUnits: number[][];
}

const COMPONENT_TYPES: Partial<Record<string, number>> = {
  f32: Type.float32,
  f16: Type.float16,
  u32: Type.uint32,
  i32: Type.int32,
  u8: Type.uint8,
  i8: Type.int8,
};

/** In Dawn for Node, only the adapter's own info lists the matrix units. */
export function capabilitiesOf(device: GPUDevice, adapter: GPUAdapter | undefined): Capabilities {
  const info = (adapter?.info ?? device.adapterInfo) as AdapterInfo | undefined;
  const language = (globalThis.navigator as Partial<Navigator> | undefined)?.gpu
    ?.wgslLanguageFeatures;
  const subgroups = device.features.has("subgroups") ? info : undefined;
  const configs = device.features.has(SUBGROUP_MATRIX) ? info?.subgroupMatrixConfigs : undefined;
  return {
    hasFloat16: device.features.has("shader-f16"),
    hasInt8Dot: language?.has("packed_4x8_integer_dot_product") ?? false,
    minSubgroup: subgroups?.subgroupMinSize ?? 0,
    maxSubgroup: subgroups?.subgroupMaxSize ?? 0,
    matrixUnits: Array.from(configs ?? [], ({ componentType, resultComponentType, M, N, K }) => [
      COMPONENT_TYPES[componentType] ?? Type.undefined,
      COMPONENT_TYPES[resultComponentType] ?? Type.undefined,
      M,
      N,
      K,
    ]),
  };
}
