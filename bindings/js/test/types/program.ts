// A program as it would be written for onnxruntime-web. It is only type-checked.
import * as ort from "tenon-onnx/webgpu";
import { env, InferenceSession, TenonError, Tensor, type TypedTensor } from "tenon-onnx";

ort.env.wasm.numThreads = 1;
ort.env.wasm.wasmPaths = "/assets/";
env.logLevel = "verbose";
env.webgpu.profiling = {
  mode: "default",
  ondata: (data) => console.log(data.kernelType, data.endTime - data.startTime),
};

const options: ort.InferenceSession.SessionOptions = {
  executionProviders: [{ name: "webnn", deviceType: "gpu", accelerated: true }, "webgpu", "wasm"],
  graphOptimizationLevel: "all",
  freeDimensionOverrides: { batch: 1 },
  preferredOutputLocation: { logits: "gpu-buffer" },
  externalData: ["a.bin", { path: "b.bin", data: new Uint8Array(4) }],
};

export async function classify(pixels: Float32Array, buffer: GPUBuffer): Promise<Float32Array> {
  const session: ort.InferenceSession = await ort.InferenceSession.create("model.onnx", options);
  const input: TypedTensor<"float32"> = new Tensor("float32", pixels, [1, 3, 224, 224]);
  const feeds: Record<string, ort.Tensor> = { [session.inputNames[0]]: input };
  const results: InferenceSession.OnnxValueMapType = await session.run(feeds);
  const logits = Tensor.fromGpuBuffer(buffer, { dataType: "float32", dims: [1, 1000] });
  await session.run(feeds, { logits }, { tag: "second" });
  await session.run(feeds, ["logits"]);
  const device: GPUDevice = await env.webgpu.device;
  device.createCommandEncoder().copyBufferToBuffer(results.logits.gpuBuffer, 0, buffer, 0, 4000);
  const [first] = session.inputMetadata;
  const type: Tensor.Type | undefined = first.isTensor ? first.type : undefined;
  console.log(type);
  await session.release();
  return (await results.logits.getData(true)) as Float32Array;
}

export async function withExtras(bytes: ArrayBuffer, frame: VideoFrame): Promise<string> {
  try {
    const session = await InferenceSession.create(bytes, 0, bytes.byteLength, { strict: true });
    const image = Tensor.fromImageSource(frame, { channels: "bgr", mean: 0.5 });
    await session.run({ image }, { signal: AbortSignal.timeout(100) });
    return session.nodes[0].opType;
  } catch (error) {
    return error instanceof TenonError ? error.code : "";
  }
}

export function onDevice(device: GPUDevice, weights: URL): InferenceSession.SessionOptions {
  const cpu: InferenceSession.CpuExecutionProviderOption = { name: "cpu" };
  return {
    executionProviders: [{ name: "webgpu", device }, cpu],
    externalData: [{ path: "weights", data: weights.href }],
  };
}

export const flags: ort.Env.WebGpuFlags = env.webgpu;
export const own = (settings: ort.Env): ort.TenonFlags => settings.tenon;

// The types are no mere `any`.
// @ts-expect-error A model is no number.
void InferenceSession.create(5);
// @ts-expect-error There is no such type.
new ort.Tensor("float33", [1]);
// @ts-expect-error There is no such location.
options.preferredOutputLocation = "disk";
