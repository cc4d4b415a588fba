// Inputs and outputs in GPUBuffers, and a decoder's cache that stays in them.
import { env, Tensor } from "../dist/tenon.bundle.js";
import {
  bufferOf,
  checkExample,
  checkNegates,
  checkTensor,
  feedsOf,
  floats,
  ON_GPU,
  onDevice,
  open,
  ownDevice,
  readFloats,
  spy,
  WASM,
  WEBGPU,
} from "./common.js";
import { assert, close, equal, fullTest, rejects, test } from "./harness/page.js";

function over(buffer, ...dims) {
  return Tensor.fromGpuBuffer(buffer, { dataType: "float32", dims });
}

test("preferredOutputLocation leaves every output on the GPU until getData", async (models) => {
  const session = await open(models, "dense", ON_GPU);
  const maps = spy(GPUBuffer.prototype, "mapAsync");
  const { y, z } = await session.run(feedsOf(models.dense));
  equal([y.location, z.location, y.size], ["gpu-buffer", "gpu-buffer", 128]);
  assert(maps.every(([mode]) => mode !== GPUMapMode.READ));
  close(await readFloats(env.webgpu.device, y.gpuBuffer, 128), models.dense.outputs.y.data);
  await checkTensor(z, models.dense.outputs.z);
  equal(z.location, "cpu");
  y.dispose();
  await rejects(session.run({ x: y }), "disposed");
});

test("preferredOutputLocation places each output by its name", async (models) => {
  const preferredOutputLocation = { y: "cpu", z: "gpu-buffer" };
  const session = await open(models, "dense", { ...WEBGPU, preferredOutputLocation });
  const { y, z } = await session.run(feedsOf(models.dense));
  equal([y.location, z.location], ["cpu", "gpu-buffer"]);
  equal((await session.run(feedsOf(models.dense), ["z"])).z.location, "gpu-buffer");
  await checkExample(session, models.dense);
});

test("a location that cannot be had is reported", async (models) => {
  const warnings = spy(console, "warn");
  const wish = (preferredOutputLocation) => ({ ...WASM, preferredOutputLocation });
  const session = await open(models, "negate", wish({ y: "gpu-buffer", q: "cpu" }));
  equal((await session.run({ x: floats(1) })).y.location, "cpu");
  assert(/"y" is on the CPU.*"q", which is no output/.test(warnings.join()), warnings.join());
  await rejects(open(models, "negate", wish("disk")), "not disk");
});

test("copies, shapes, bools and empty outputs reach the GPU too", async (models) => {
  const session = await open(models, "through", ON_GPU);
  for (const values of [[1, -2, -3], []]) {
    const { same, shape, negative } = await session.run({ x: floats(...values) });
    assert([same, shape, negative].every(({ location }) => location === "gpu-buffer"));
    equal(await same.getData(), values);
    equal(await shape.getData(), [BigInt(values.length)]);
    equal(
      await negative.getData(),
      values.map((value) => Number(value < 0)),
    );
  }
});

test("an output that wasm computes is uploaded if the GPU is preferred", async (models) => {
  const session = await open(models, "wide", { ...ON_GPU, strict: false });
  const { e } = await session.run({ x: floats(1), d: new Tensor("float64", [3]) });
  equal([e.location, await e.getData()], ["gpu-buffer", [9]]);
});

test("the buffers of the page serve as input and output, with no transfer", async (models) => {
  const device = await ownDevice();
  const session = await open(models, "negate", onDevice(device));
  const [input, output] = [bufferOf(device, [1, 2, 3, 4]), bufferOf(device, [9, 9, 9, 9])];
  const [x, y] = [over(input, 3), over(output, 3)];
  assert((await session.run({ x }, { y })).y === y);
  equal(await readFloats(device, output, 4), [-1, -2, -3, 9]);
  device.queue.writeBuffer(input, 0, Float32Array.of(5, 6, 7));
  await session.run({ x }, { y });
  const [{ uploadedBytes, downloadedBytes }] = session.providers;
  equal([uploadedBytes, downloadedBytes], [0, 0]);
  await session.release();
  equal(await readFloats(device, output, 4), [-5, -6, -7, 9]);
});

test("an output that repeats an input is not the buffer of the page", async (models) => {
  const session = await open(models, "through", ON_GPU);
  const input = bufferOf(env.webgpu.device, [1, 2]);
  const { same } = await session.run({ x: over(input, 2) });
  input.destroy();
  equal(await same.getData(), [1, 2]);
});

test("a buffer that does not fit is refused", async (models) => {
  const session = await open(models, "negate", WEBGPU);
  const { device } = env.webgpu;
  const x = over(bufferOf(device, [1, 2]), 2);
  const uniform = device.createBuffer({ size: 16, usage: GPUBufferUsage.UNIFORM });
  await rejects(session.run({ x: over(x.gpuBuffer, 3) }), /bytes/);
  await rejects(session.run({ x: over(uniform, 2) }), /usage/);
  await rejects(session.run({ x: over({}, 2) }), "must be a GPUBuffer");
  await rejects(session.run({ x }, { y: x }), /"y"/);
  await rejects((await open(models, "negate", WASM)).run({ x }), "lies in a gpu-buffer");
  await checkNegates(session);
});

test("an output feeds another session, and outlives its own", async (models) => {
  const [first, second] = [
    await open(models, "negate", ON_GPU),
    await open(models, "negate", ON_GPU),
  ];
  const { y: kept } = await first.run({ x: floats(1, 2) });
  const { y: fed } = await first.run({ x: floats(3, 4) });
  await first.release();
  const run = second.run({ x: fed });
  fed.dispose();
  const { y } = await run;
  await second.release();
  equal(
    [await kept.getData(), await y.getData()],
    [
      [-1, -2],
      [3, 4],
    ],
  );
});

test("an output is refused by a session that lacks its device", async (models) => {
  const session = await open(models, "negate", ON_GPU);
  const { y } = await session.run({ x: floats(1, 2) });
  const others = [WASM, onDevice(await ownDevice())];
  for (const other of await Promise.all(others.map((each) => open(models, "negate", each)))) {
    await rejects(other.run({ x: y }), /"x" lies .*getData/);
  }
  equal(await y.getData(), [-1, -2]);
});

// ---- A decoder

/** Runs the steps, with each one's cache from the step that it continues. */
async function decode(models, name, count, visit = () => {}) {
  const preferredOutputLocation = { present_k: "gpu-buffer", present_v: "gpu-buffer" };
  const session = await open(models, name, { ...WEBGPU, preferredOutputLocation });
  const results = [];
  for (const step of models[name].slice(0, count)) {
    const past = results[step.after];
    const cache = past ? { past_k: past.present_k, past_v: past.present_v } : {};
    results.push(await session.run({ ...feedsOf(step), ...cache }));
    await checkTensor(results.at(-1).y, step.outputs.y);
    await visit(session.providers[0], results.at(-1), step);
  }
  return results;
}

async function checkGrowth(models, name) {
  const counts = [];
  const buffers = spy(GPUDevice.prototype, "createBuffer");
  const pipelines = spy(GPUDevice.prototype, "createComputePipelineAsync");
  const results = await decode(models, name, Infinity, ({ downloadedBytes }) =>
    counts.push({
      downloadedBytes,
      buffersCreated: buffers.length,
      pipelinesCreated: pipelines.length,
    }),
  );
  assert(counts[0].pipelinesCreated > 0, "the pipelines are not counted");
  equal(counts[3].buffersCreated, counts[2].buffersCreated);
  equal(counts[3].pipelinesCreated, counts[2].pipelinesCreated);
  equal(counts[3].downloadedBytes - counts[2].downloadedBytes, results[3].y.data.byteLength);
  assert(counts[4].buffersCreated > counts[3].buffersCreated, "the branch has no room of its own");
  for (const [at, { present_k, present_v }] of results.entries()) {
    await checkTensor(present_k, models[name][at].outputs.present_k);
    await checkTensor(present_v, models[name][at].outputs.present_v);
  }
}

test("a cache grows in place, and two continuations of it are both right", async (models) => {
  await checkGrowth(models, "summer");
});

fullTest("so does the cache of attention", async (models) => {
  await checkGrowth(models, "attention");
});

test("the buffer of a cache is dense, and the cache still serves", async (models) => {
  await decode(models, "summer", 3, async (_, { present_k }, { outputs }) => {
    const stored = await readFloats(env.webgpu.device, present_k.gpuBuffer, present_k.size);
    close(stored, outputs.present_k.data);
  });
});
