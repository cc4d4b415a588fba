// Whose device a session runs on, how long that lives, and what follows its errors and its loss.
import { env, Tensor } from "../dist/tenon.bundle.js";
import {
  bufferOf,
  checkExample,
  checkNegates,
  feedsOf,
  floats,
  isAlive,
  ON_GPU,
  onDevice,
  open,
  ownDevice,
  spy,
  WEBGPU,
} from "./common.js";
import { assert, equal, rejects, test } from "./harness/page.js";

function destroyedInput(device) {
  const buffer = bufferOf(device, [1, 2, 3]);
  buffer.destroy();
  return Tensor.fromGpuBuffer(buffer, { dataType: "float32", dims: [3] });
}

test("the device of the page keeps its life, its handlers and its scopes", async (models) => {
  const device = await ownDevice();
  const uncaptured = [];
  const handler = (device.onuncapturederror = ({ error }) => uncaptured.push(error.message));
  const [pushes, pops] = [spy(device, "pushErrorScope"), spy(device, "popErrorScope")];
  // No scope of Tenon's may be open while the page's own code runs.
  const checkScopes = () => equal(pushes.length, pops.length);
  const timer = setInterval(checkScopes);
  const session = await open(models, "negate", onDevice(device, ON_GPU));
  const runs = [session.run({ x: floats(1) }), session.run({ x: destroyedInput(device) })];
  checkScopes();
  await Promise.all([runs[0], rejects(runs[1], "destroyed")]);
  checkScopes();
  await checkNegates(session);
  (await runs[0]).y.dispose();
  await session.release();
  checkScopes();
  clearInterval(timer);
  assert(await isAlive(device));
  assert(device.onuncapturederror === handler);
  equal(uncaptured, []);
});

test("errors of the page and of a run do not mix", async (models) => {
  const device = await ownDevice();
  const session = await open(models, "negate", onDevice(device));
  device.pushErrorScope("validation");
  await rejects(session.run({ x: destroyedInput(device) }), "destroyed");
  const run = checkNegates(session);
  device.createBuffer({ label: "the page's", size: 4, usage: 0 });
  await run;
  const { message } = await device.popErrorScope();
  assert(/the page's|usage flags/.test(message), message); // Firefox leaves the label out
});

test("a device with the default limits runs a model", async (models) => {
  const requests = spy(GPUAdapter.prototype, "requestDevice");
  const session = await open(models, "dense", onDevice(await ownDevice()));
  await checkExample(session, models.dense);
  equal(requests.length, 1);
});

test("the device that Tenon opened is shared, and goes with the last session", async (models) => {
  const requests = spy(GPUAdapter.prototype, "requestDevice");
  const [first, second] = await Promise.all([0, 1].map(() => open(models, "negate", WEBGPU)));
  const { device } = env.webgpu;
  assert(device instanceof GPUDevice && requests.length === 1);
  await first.release();
  await checkNegates(second);
  await second.release();
  equal((await device.lost).reason, "destroyed");
  await checkNegates(await open(models, "negate", WEBGPU));
  assert(env.webgpu.device !== device);
});

test("an output keeps the device until it is disposed", async (models) => {
  const session = await open(models, "negate", ON_GPU);
  const { device } = env.webgpu;
  const { y } = await session.run({ x: floats(1) });
  await session.release();
  assert(await isAlive(device));
  y.dispose();
  equal((await device.lost).reason, "destroyed");
});

test("a session that cannot be created leaves no device open", async (models) => {
  const [requests, ends] = [
    spy(GPUAdapter.prototype, "requestDevice"),
    spy(GPUDevice.prototype, "destroy"),
  ];
  await rejects(open(models, "absent", WEBGPU), "404");
  equal([requests.length, ends.length], [1, 1]);
});

test("env.webgpu.device opens the device before any session", async (models) => {
  const device = await env.webgpu.device;
  const x = Tensor.fromGpuBuffer(bufferOf(device, [4]), { dataType: "float32", dims: [1] });
  await rejects(open(models, "absent", WEBGPU), "404");
  const session = await open(models, "negate", WEBGPU);
  equal((await session.run({ x })).y.data, [-4]);
  await session.release();
  equal((await device.lost).reason, "destroyed");
});

test("env.webgpu.device takes the device of the page", async (models) => {
  const device = (env.webgpu.device = await ownDevice());
  const submits = spy(device.queue, "submit");
  const session = await open(models, "negate", WEBGPU);
  await checkNegates(session);
  assert(submits.length > 0 && env.webgpu.device === device);
  await session.release();
  assert(await isAlive(device));
  await rejects(open(models, "negate", onDevice({})), "must be a GPUDevice");
});

test("env.webgpu chooses the adapter", async (models) => {
  const adapter = (env.webgpu.adapter = await navigator.gpu.requestAdapter());
  const [devices, adapters] = [spy(adapter, "requestDevice"), spy(navigator.gpu, "requestAdapter")];
  await (await open(models, "negate", WEBGPU)).release();
  equal([devices.length, adapters.length], [1, 0]);
  env.webgpu.powerPreference = "low-power";
  await checkNegates(await open(models, "negate", WEBGPU));
  equal([devices.length, adapters[0][0].powerPreference], [1, "low-power"]);
});

test("a lost device rejects the pending runs, and a new session works", async (models) => {
  for (const [options, isWarm] of [
    [WEBGPU, false],
    [WEBGPU, true],
    [ON_GPU, true],
  ]) {
    const session = await open(models, "negate", options);
    if (isWarm) {
      await checkNegates(session);
    }
    const runs = [1, 2, 3, 4].map(() => session.run({ x: floats(1, 2, 3) }));
    const refusals = runs.map((run) => rejects(run, /lost.*new session/));
    env.webgpu.device.destroy();
    equal((await Promise.race(refusals)).code, "device");
    const next = await open(models, "negate", options);
    await checkNegates(next);
    await Promise.all(refusals);
    await rejects(session.run({ x: floats(1) }), "lost");
    await session.release();
    await checkNegates(next);
    await next.release();
  }
});

test("a lost device fails getData, and sessions that are given it", async (models) => {
  const device = await ownDevice();
  const session = await open(models, "negate", onDevice(device, ON_GPU));
  const { y } = await session.run({ x: floats(1) });
  device.destroy();
  await rejects(y.getData(), "lost");
  await rejects(open(models, "negate", onDevice(device)), "lost");
  y.dispose();
  await session.release();
});

test("a validation error rejects its run alone, and the session recovers", async (models) => {
  const session = await open(models, "negate", WEBGPU);
  await checkNegates(session);
  const foreign = bufferOf(await ownDevice(), [1, 2, 3]);
  const inputs = [
    destroyedInput(env.webgpu.device),
    Tensor.fromGpuBuffer(foreign, { dataType: "float32", dims: [3] }),
  ];
  for (const x of [...inputs, ...inputs]) {
    const refusal = rejects(session.run({ x }), "the GPU refused a command");
    await Promise.all([checkNegates(session), checkNegates(session)]);
    equal((await refusal).code, "device");
    await checkNegates(session);
  }
});

test("pipelines compile asynchronously and side by side", async (models) => {
  const blocking = spy(GPUDevice.prototype, "createComputePipeline");
  const { createComputePipelineAsync } = GPUDevice.prototype;
  let [started, startedAtFirstEnd] = [0, undefined];
  GPUDevice.prototype.createComputePipelineAsync = function (descriptor) {
    started++;
    const compiling = createComputePipelineAsync.call(this, descriptor);
    return compiling.finally(() => (startedAtFirstEnd ??= started));
  };
  const session = await open(models, "dense", { ...WEBGPU, freeDimensionOverrides: { N: 2 } });
  assert(started >= 2, "fixed sizes do not start the compiler at create");
  await checkExample(session, models.dense);
  equal([blocking.length, startedAtFirstEnd], [0, started]);
});

test("a steady run creates no buffer, pipeline or bind group", async (models) => {
  const preferredOutputLocation = { z: "gpu-buffer" };
  const session = await open(models, "dense", { ...WEBGPU, preferredOutputLocation });
  const run = async () => (await session.run(feedsOf(models.dense))).z.dispose();
  await run();
  const kinds = ["Buffer", "BindGroup", "ShaderModule", "ComputePipelineAsync", "Texture"];
  const created = spy(GPUDevice.prototype, ...kinds.map((kind) => `create${kind}`));
  for (let count = 0; count < 10; count++) {
    await run();
  }
  equal(created, []);
  await checkExample(session, models.dense);
});
