// What the tests of tests/bindings/test_web_pages.py share. `models` is that file's fixture.
import { InferenceSession, Tensor } from "../dist/tenon.bundle.js";
import { close, equal } from "./harness/page.js";

export const WASM = { executionProviders: ["wasm"] };
export const WEBGPU = { executionProviders: ["webgpu"], strict: true };
export const ON_GPU = { ...WEBGPU, preferredOutputLocation: "gpu-buffer" };

export function open(models, name, options) {
  return InferenceSession.create(`${models.folder}${name}.onnx`, options);
}

export function onDevice(device, options = WEBGPU) {
  return { ...options, executionProviders: [{ name: "webgpu", device }] };
}

/** With the default limits, and no features. */
export async function ownDevice() {
  return (await navigator.gpu.requestAdapter()).requestDevice();
}

export async function bytesOf(url) {
  return new Uint8Array(await (await fetch(url)).arrayBuffer());
}

export function floats(...values) {
  return new Tensor("float32", values);
}

export function feedsOf({ inputs }) {
  return Object.fromEntries(
    Object.entries(inputs).map(([name, { type, data, dims }]) => [
      name,
      new Tensor(type, data, dims),
    ]),
  );
}

export async function checkTensor(tensor, { type, dims, data }) {
  equal([tensor.type, tensor.dims], [type, dims]);
  close(await tensor.getData(), data);
}

export async function checkExample(session, example) {
  const outputs = await session.run(feedsOf(example));
  equal(Object.keys(outputs), Object.keys(example.outputs));
  for (const [name, tensor] of Object.entries(outputs)) {
    await checkTensor(tensor, example.outputs[name]);
  }
}

/** For a session of the model "negate". */
export async function checkNegates(session) {
  const { y } = await session.run({ x: floats(1, -2, 3) });
  equal(await y.getData(true), [-1, 2, -3]);
}

/** Gives a list that gets the arguments of each call of these methods, which still do their work. */
export function spy(object, ...methods) {
  const calls = [];
  for (const method of methods) {
    const original = object[method];
    object[method] = function (...values) {
      calls.push(values);
      return original.apply(this, values);
    };
  }
  return calls;
}

export function bufferOf(device, values) {
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const buffer = device.createBuffer({ size: 4 * values.length, usage });
  device.queue.writeBuffer(buffer, 0, new Float32Array(values));
  return buffer;
}

/** `encode` copies `size` bytes into the buffer that it is given. */
export async function readBack(device, size, encode) {
  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const staging = device.createBuffer({ size, usage });
  const commands = device.createCommandEncoder();
  encode(commands, staging);
  device.queue.submit([commands.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  return staging.getMappedRange();
}

export async function readFloats(device, buffer, count) {
  const copy = (commands, staging) => commands.copyBufferToBuffer(buffer, 0, staging, 0, 4 * count);
  return new Float32Array(await readBack(device, 4 * count, copy));
}

/** A destroyed device takes anything without complaint, so this asks for an answer. */
export async function isAlive(device) {
  const answer = readFloats(device, bufferOf(device, [7]), 1);
  return answer.then(([value]) => value === 7).catch(() => false);
}
