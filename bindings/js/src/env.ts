// The settings for the whole page or worker: those of onnxruntime-common, and Tenon's own.
import { type Env as CommonEnv, env as commonEnv } from "onnxruntime-common";

export interface TenonFlags {
  /**
   * Where to find `tenon.wasm` or `tenon.relaxed.wasm`, if not beside the script; or its bytes; or
   * the compiled module, which has one thread.
   * `env.wasm.wasmPaths` and `wasmBinary` are ignored, since they name ONNX Runtime's files.
   */
  wasm?: string | URL | BufferSource | WebAssembly.Module;
  /**
   * The core's settings for WebGPU, such as "webgpu.matrix_units=1". They are read when a device
   * gets its first session.
   */
  settings?: string;
}

export interface Env extends CommonEnv {
  readonly tenon: TenonFlags;
}

// Programs name onnxruntime-common's types through the interface.
// eslint-disable-next-line @typescript-eslint/no-namespace
export declare namespace Env {
  export type WasmPathPrefix = CommonEnv.WasmPathPrefix;
  export type WasmFilePaths = CommonEnv.WasmFilePaths;
  export type WasmPrefixOrFilePaths = CommonEnv.WasmPrefixOrFilePaths;
  export type WebAssemblyFlags = CommonEnv.WebAssemblyFlags;
  export type WebGLFlags = CommonEnv.WebGLFlags;
  export type WebGpuProfilingDataV1TensorMetadata = CommonEnv.WebGpuProfilingDataV1TensorMetadata;
  export type WebGpuProfilingDataV1 = CommonEnv.WebGpuProfilingDataV1;
  export type WebGpuProfilingData = CommonEnv.WebGpuProfilingData;
  export type WebGpuFlags = CommonEnv.WebGpuFlags;
}

export const env: Env = Object.assign(commonEnv, { tenon: {} });

(env.webgpu as Partial<CommonEnv.WebGpuFlags>).profiling ??= {};
