// It is only type-checked, as CommonJS.
import { InferenceSession } from "tenon-onnx";

export const names: Promise<readonly string[]> = InferenceSession.create("model.onnx").then(
  (session) => session.inputNames,
);
