// Never edit this program to suit a later version: it is what the first release promised.
// It uses the npm package. `check` takes names of `PARTS`; all but "wasm" need a page.
import ort, { env, InferenceSession, TenonError, Tensor } from "tenon-onnx";

function same(actual, expected) {
  const plain = (_, value) =>
    ArrayBuffer.isView(value) ? [...value] : typeof value === "bigint" ? `${value}n` : value;
  const [seen, wanted] = [actual, expected].map((value) => JSON.stringify(value, plain));
  if (seen !== wanted) {
    throw new Error(`${seen} instead of ${wanted}`);
  }
}

async function failure(promise) {
  const [{ reason }] = await Promise.allSettled([promise]);
  return reason instanceof TenonError ? reason.code : (reason?.name ?? "no failure");
}

// ---- Models, by the field numbers of onnx.proto

const [FLOAT, INT64] = [1, 7];

function varint(number) {
  return number < 128 ? [number] : [128 | (number & 127), ...varint(number >> 7)];
}

/** A value is a whole number, a string, or bytes such as those of other fields. */
function field(number, ...values) {
  if (typeof values[0] === "number") {
    return [...varint(8 * number), ...varint(values[0])];
  }
  const bytes = values.flatMap((each) =>
    typeof each === "string" ? [...new TextEncoder().encode(each)] : [...each],
  );
  return [...varint(8 * number + 2), ...varint(bytes.length), ...bytes];
}

function tensorType(type, dims) {
  const shape = dims.map((size) => field(1, field(typeof size === "string" ? 2 : 1, size)));
  return field(1, field(1, type), field(2, ...shape));
}

const input = (name, type) => field(11, field(1, name), field(2, type));
const output = (name, type) => field(12, field(1, name), field(2, type));

function node(name, opType, inputs, result) {
  const names = inputs.map((each) => field(1, each));
  return field(1, ...names, field(2, result), field(3, name), field(4, opType));
}

function model(...graph) {
  const fields = [field(1, 8), field(7, field(2, "g"), ...graph), field(8, field(2, 18))];
  return Uint8Array.from(fields.flat());
}

function floatBytes(...values) {
  return new Uint8Array(Float32Array.from(values).buffer);
}

/** y = max(0, x * w), and z = -x. `place` says where the three weights are. */
function scaling(...place) {
  const rows = tensorType(FLOAT, ["N", 3]);
  return model(
    node("scale", "Mul", ["x", "w"], "p"),
    node("clip", "Relu", ["p"], "y"),
    node("flip", "Neg", ["x"], "z"),
    field(5, field(1, 3), field(2, FLOAT), field(8, "w"), ...place),
    ...[input("x", rows), output("y", rows), output("z", rows)],
  );
}

const WEIGHTS = floatBytes(2, -3, 4);
const SCALING = scaling(field(9, WEIGHTS));
const SPLIT = scaling(field(13, field(1, "location"), field(2, "w.bin")), field(14, 1));
const X = [1, 2, 3, -4, -5, 6];
const Y = [2, 0, 12, 0, 15, 24];
const Z = [-1, -2, -3, 4, 5, -6];

const PAIR = tensorType(INT64, [2]);
const LIST = field(4, field(1, PAIR));
const APPEND = model(
  node("append", "SequenceInsert", ["items", "item"], "longer"),
  ...[input("items", LIST), input("item", PAIR), output("longer", LIST)],
);

const IMAGE = tensorType(FLOAT, [1, "C", "H", "W"]);
const ABSOLUTE = model(node("abs", "Abs", ["x"], "y"), input("x", IMAGE), output("y", IMAGE));

const feeds = () => ({ x: new Tensor("float32", X, [2, 3]) });
const on = (provider, rest) => ({ executionProviders: [provider], strict: true, ...rest });

// ---- On any provider

async function checkRuns(provider) {
  const session = await InferenceSession.create(SCALING, on(provider));
  same([session.inputNames, session.outputNames], [["x"], ["y", "z"]]);
  for (const { isTensor, type, shape } of [...session.inputMetadata, ...session.outputMetadata]) {
    same([isTensor, type, shape], [true, "float32", ["N", 3]]);
  }

  const { y, z } = await session.run(feeds());
  same([y.type, y.dims, y.size, y.location, y.data, z.data], ["float32", [2, 3], 6, "cpu", Y, Z]);
  for (const { place, reason } of session.nodes) {
    same([place, reason], [provider, ""]);
  }
  same(
    session.nodes.map(({ name, opType }) => `${name} ${opType}`),
    ["scale Mul", "clip Relu", "flip Neg"],
  );
  const [{ name, device, isSoftware }] = session.providers;
  same([name, typeof device, typeof isSoftware], [provider, "string", "boolean"]);

  let kernels;
  const mine = new Tensor("float32", new Float32Array(6), [2, 3]);
  const [named, given] = await Promise.all([
    session.run(feeds(), ["z"], { onProfile: (records) => (kernels = records) }),
    session.run(feeds(), { y: mine }),
  ]);
  same([Object.keys(named), named.z.data, given.y === mine, mine.data], [["z"], Z, true, Y]);
  const flip = kernels.find(({ nodes }) => nodes.some((each) => each.name === "flip"));
  const { index, opType } = flip.nodes.find((each) => each.name === "flip");
  same([flip.provider, index, opType, flip.endTime >= flip.startTime], [provider, 2, "Neg", true]);

  same(await failure(session.run({})), "argument");
  same(await failure(session.run({ x: new Tensor("float32", X, [3, 2]) })), "argument");
  same(await failure(session.run({ x: 1 })), "TypeError");
  same(await failure(session.run(feeds(), { signal: AbortSignal.abort() })), "cancelled");
  const last = session.run(feeds());
  await session.release();
  same([(await last).y.data, await failure(session.run(feeds()))], [Y, "argument"]);
}

// ---- On wasm

async function checkModels() {
  const padded = Uint8Array.of(255, ...SCALING, 255).buffer;
  const sources = [
    [[new Blob([SCALING])], {}],
    [[`data:application/octet-stream;base64,${btoa(String.fromCharCode(...SCALING))}`], {}],
    [[padded, 1, SCALING.length], { graphOptimizationLevel: "all" }],
    [[SPLIT], { externalData: [{ path: "w.bin", data: WEIGHTS }] }],
  ];
  for (const [source, options] of sources) {
    const fixed = on("wasm", { freeDimensionOverrides: { N: 2 }, ...options });
    const session = await InferenceSession.create(...source, fixed);
    same([session.inputMetadata[0].shape, (await session.run(feeds())).y.data], [[2, 3], Y]);
    await session.release();
  }

  const session = await InferenceSession.create(APPEND, on("cpu"));
  const [first, item] = [new Tensor("int64", [1n, 2n ** 60n + 1n]), new Tensor("int64", [3n, 4n])];
  const { longer } = await session.run({ items: [first], item });
  same(
    [session.inputMetadata[0].isTensor, ...longer.map(({ data }) => data)],
    [false, [1n, 2n ** 60n + 1n], [3n, 4n]],
  );
  await session.release();
}

async function checkRefusals() {
  const attempt = async (source, options) => {
    const session = await InferenceSession.create(source, options);
    await session.run(feeds()).finally(() => session.release());
  };
  const rows = tensorType(FLOAT, ["N", 3]);
  const odd = model(node("odd", "NoSuchOperator", ["x"], "y"), input("x", rows), output("y", rows));
  same(await failure(attempt(SCALING.subarray(0, 40), on("wasm"))), "model");
  same(await failure(attempt("/no/such/model.onnx", on("wasm"))), "file");
  same(await failure(attempt(odd, on("wasm"))), "unsupported");
  same(await failure(attempt(SCALING, on("abacus"))), "unavailable");
  same(await failure(attempt(SCALING, on("wasm", { memoryLimit: 1 }))), "memory");
  same(
    await failure(attempt(SCALING, on("wasm", { memoryLimit: 1e9, loopLimit: 1 }))),
    "no failure",
  );
}

// ---- In a page

async function checkImage(provider) {
  const pixels = new ImageData(Uint8ClampedArray.of(255, 0, 0, 255, 0, 51, 255, 255), 2, 1);
  const session = await InferenceSession.create(ABSOLUTE, on(provider));
  const elements = async (options) => {
    const { y } = await session.run({ x: Tensor.fromImageSource(pixels, options) });
    return [y.dims, y.data.map(Math.round)];
  };
  same(await elements({ scale: 255 }), [
    [1, 3, 1, 2],
    [255, 0, 0, 51, 0, 255],
  ]);
  const area = { x: 1, y: 0, width: 1, height: 1 };
  const options = { area, channels: "bg", mean: [-1, 0], scale: 10, filter: "nearest" };
  same(await elements({ ...options, dims: [1, 2, 1, 2] }), [
    [1, 2, 1, 2],
    [20, 20, 2, 2],
  ]);
  await session.release();
}

async function checkOwnDevice() {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const options = on({ name: "webgpu", device }, { preferredOutputLocation: "gpu-buffer" });
  const session = await InferenceSession.create(SCALING, options);
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST;
  const buffer = device.createBuffer({ size: 4 * X.length, usage });
  device.queue.writeBuffer(buffer, 0, Float32Array.from(X));
  const x = Tensor.fromGpuBuffer(buffer, { dataType: "float32", dims: [2, 3] });
  const first = await session.run({ x });
  const second = await session.run({ x: first.z });
  const [{ deviceBytes, downloadedBytes }] = session.providers;
  same([deviceBytes > 0, downloadedBytes], [true, 0]);
  await session.release();
  same([first.y.location, first.y.gpuBuffer instanceof GPUBuffer], ["gpu-buffer", true]);
  same([await first.y.getData(true), await second.z.getData(true)], [Y, X]);
  [first.z, second.y].forEach((tensor) => tensor.dispose());

  const images = await InferenceSession.create(ABSOLUTE, on({ name: "webgpu", device }));
  const texture = device.createTexture({
    size: [2, 1],
    format: "r32float",
    usage: GPUTextureUsage.TEXTURE_BINDING | GPUTextureUsage.STORAGE_BINDING,
  });
  const red = Tensor.fromGpuTexture(texture, { channels: "r" });
  await images.run({ x: new Tensor("float32", [-7, 9], [1, 1, 1, 2]) }, { y: red });
  same((await images.run({ x: red })).y.data, [7, 9]);
  await images.release();
  device.destroy();
}

async function checkGpuProfile() {
  const session = await InferenceSession.create(SCALING, on("webgpu"));
  same((await env.webgpu.device) instanceof GPUDevice, true);
  const records = [];
  env.webgpu.profiling = { mode: "default", ondata: (record) => records.push(record) };
  await session.run(feeds(), ["z"]);
  env.webgpu.profiling = { mode: "off" };
  const { version, outputsMetadata } = records.find(({ kernelType }) => kernelType.includes("Neg"));
  same([version, outputsMetadata[0].dims, outputsMetadata[0].dataType], [1, [2, 3], "float32"]);
  await session.release();
}

async function checkOwnContext() {
  const context = await navigator.ml.createContext();
  const options = on({ name: "webnn", context }, { preferredOutputLocation: { y: "ml-tensor" } });
  const session = await InferenceSession.create(SCALING, options);
  const mine = await context.createTensor({ dataType: "float32", shape: [2, 3], writable: true });
  context.writeTensor(mine, Float32Array.from(X));
  const x = Tensor.fromMLTensor(mine, { dataType: "float32", dims: [2, 3] });
  const { y, z } = await session.run({ x });
  await session.release();
  same([y.location, new Float32Array(await context.readTensor(y.mlTensor))], ["ml-tensor", Y]);
  same([z.location, z.data], ["cpu", Z]);
  y.dispose();
}

// ---- The whole

const PARTS = {
  wasm: [() => checkRuns("wasm"), checkModels, checkRefusals],
  canvas: [() => checkImage("wasm")],
  webgpu: [() => checkRuns("webgpu"), () => checkImage("webgpu"), checkOwnDevice, checkGpuProfile],
  webnn: [() => checkRuns("webnn"), checkOwnContext],
};

export async function check(...parts) {
  same([ort.env === env, ort.Tensor === Tensor, typeof env.tenon], [true, true, "object"]);
  env.logLevel = "error";
  for (const step of parts.flatMap((part) => PARTS[part])) {
    await step();
  }
  return parts;
}
