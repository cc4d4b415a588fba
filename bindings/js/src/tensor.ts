// onnxruntime-common's Tensor, with three more ways to make one, and a way back to an image's pixels.
import { Tensor as Common } from "onnxruntime-common";

import { mapBoxes } from "./boxes.js";
import { fromGpuCanvas, fromGpuTexture, fromImageSource } from "./images.js";

export const Tensor: typeof Common & {
  fromGpuCanvas: typeof fromGpuCanvas;
  fromGpuTexture: typeof fromGpuTexture;
  fromImageSource: typeof fromImageSource;
  mapBoxes: typeof mapBoxes;
} = Object.assign(Common, { fromGpuCanvas, fromGpuTexture, fromImageSource, mapBoxes });

export type Tensor = Common;

// Programs name onnxruntime-common's types through the class.
// eslint-disable-next-line @typescript-eslint/no-namespace
export declare namespace Tensor {
  export type DataTypeMap = Common.DataTypeMap;
  export type ElementTypeMap = Common.ElementTypeMap;
  export type DataType = Common.DataType;
  export type ElementType = Common.ElementType;
  export type CpuPinnedDataTypes = Common.CpuPinnedDataTypes;
  export type TextureType = Common.TextureType;
  export type TextureDataTypes = Common.TextureDataTypes;
  export type GpuBufferTypeFallback = Common.GpuBufferTypeFallback;
  export type GpuBufferType = Common.GpuBufferType;
  export type MLTensorTypeFallback = Common.MLTensorTypeFallback;
  export type MLTensorType = Common.MLTensorType;
  export type GpuBufferDataTypes = Common.GpuBufferDataTypes;
  export type MLTensorDataTypes = Common.MLTensorDataTypes;
  export type DataLocation = Common.DataLocation;
  export type Type = Common.Type;
}
