// The package: onnxruntime-common's API, run by Tenon. tests/released/js.txt lists every name.
/// <reference types="@webgpu/types" preserve="true" />
import { TenonError } from "./core/error.js";
import { env } from "./env.js";
import { InferenceSession } from "./session.js";
import { Tensor } from "./tensor.js";
import { exposeDevice } from "./webgpu/devices.js";
import "./webnn/options.js";

exposeDevice();

export { env, InferenceSession, TenonError, Tensor };
export default { env, InferenceSession, TenonError, Tensor };

export type { ErrorCode } from "./core/error.js";
export type { NodePlacement, ProviderInfo } from "./describe.js";
export type { Env, TenonFlags } from "./env.js";
export type { FileSource } from "./files.js";
export type { Area, ImageOptions, ImageSource, TextureOptions } from "./images.js";
export type { LoadProgress, RunOptions, SessionOptions } from "./options.js";
export type { KernelProfile } from "./profile.js";
export type { OnnxMap, Value, ValueMap } from "./types.js";

// The rest of onnxruntime-common, without its hooks for backends and for tracing.
export type {
  ConversionUtils,
  CpuPinnedConstructorParameters,
  ExternalDataFileDescription,
  ExternalDataFileType,
  FileBlob,
  FileData,
  FileType,
  FileUrlOrPath,
  GpuBufferConstructorParameters,
  ImageFormat,
  ImageTensorLayout,
  InferenceSessionFactory,
  MLTensorConstructorParameters,
  NonTensorType,
  OnnxModelOptions,
  OnnxValue,
  OnnxValueDataLocation,
  OptionResizedDimensions,
  OptionsDimensions,
  OptionsFormat,
  OptionsNormalizationParameters,
  OptionsTensorDataType,
  OptionsTensorFormat,
  OptionsTensorLayout,
  TensorConstructor,
  TensorFactory,
  TensorFromGpuBufferOptions,
  TensorFromImageBitmapOptions,
  TensorFromImageDataOptions,
  TensorFromImageElementOptions,
  TensorFromMLTensorOptions,
  TensorFromTextureOptions,
  TensorFromUrlOptions,
  TensorToDataUrlOptions,
  TensorToImageDataOptions,
  TextureConstructorParameters,
  TypedTensor,
} from "onnxruntime-common";
