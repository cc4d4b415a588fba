import { env } from "tenon-onnx";

import { infer } from "./infer.js";

function inferInWorker() {
  const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  worker.postMessage(new URL("model.onnx", location).href);
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = () => reject(new Error("the worker failed"));
  });
}

function inferByProxy() {
  env.wasm.proxy = true;
  return infer("model.onnx", "wasm");
}

async function inferEverywhere() {
  return {
    wasm: await infer("model.onnx", "wasm"),
    webgpu: await infer("model.onnx", "webgpu"),
    worker: await inferInWorker(),
    proxy: await inferByProxy(),
  };
}

parent.postMessage(await inferEverywhere().catch(String), "*");
