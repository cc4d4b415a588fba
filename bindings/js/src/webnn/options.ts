// The option of WebNN's specification that onnxruntime-common's types lack.
import type {} from "onnxruntime-common";

declare module "onnxruntime-common" {
  // eslint-disable-next-line @typescript-eslint/no-namespace
  namespace InferenceSession {
    interface WebNNContextOptions {
      /** False asks for the CPU, rather than a GPU or an NPU. */
      accelerated?: boolean;
    }
  }
}
