// Profiles, logs and traces.
import { env } from "../dist/tenon.bundle.js";
import {
  checkExample,
  checkNegates,
  feedsOf,
  onDevice,
  open,
  ownDevice,
  spy,
  WASM,
  WEBGPU,
} from "./common.js";
import { assert, equal, rejects, test, testEach } from "./harness/page.js";

const MATRIX = { dims: [2, 64], dataType: "float32" };

test("profiling gives the records of onnxruntime-web, also if set after create", async (models) => {
  const session = await open(models, "dense", WEBGPU);
  await checkExample(session, models.dense);
  const [records, printed] = [[], spy(console, "log")];
  env.webgpu.profiling = { mode: "default", ondata: (record) => records.push(record) };
  await checkExample(session, models.dense);
  const softmax = records.find((record) => record.kernelName === "shares");
  const { programName, startTime, endTime, ...rest } = softmax;
  equal(rest, {
    version: 1,
    inputsMetadata: [MATRIX],
    outputsMetadata: [MATRIX],
    kernelId: 3,
    kernelType: "Softmax",
    kernelName: "shares",
  });
  assert(programName.length > 0 && startTime >= 0 && endTime >= startTime);
  const types = records.flatMap(({ kernelType }) => kernelType.split("+"));
  equal(types.sort(), ["Add", "Mul", "Softmax"]);
  const first = records.splice(0);
  await checkExample(session, models.dense);
  assert(records[0].startTime > first[0].startTime, "the times of a later run start again");
  env.webgpu.profiling.mode = "off";
  await checkExample(session, models.dense);
  equal([records.length, printed], [first.length, []]);
});

test("profiling goes to the console where there is no ondata", async (models) => {
  env.webgpu.profiling.mode = "default";
  const printed = spy(console, "log");
  await checkNegates(await open(models, "negate", WEBGPU));
  equal(printed.length, 1);
  assert(
    /^\[profiling\] .*Neg.*float32\[3\] -> float32\[3\], \d+ ns$/.test(printed[0][0]),
    printed[0],
  );
});

test("a device with no timestamps warns once, and still runs", async (models) => {
  env.webgpu.profiling.mode = "default";
  const warnings = spy(console, "warn");
  const session = await open(models, "negate", onDevice(await ownDevice()));
  await checkNegates(session);
  await checkNegates(session);
  assert(warnings.length === 1 && warnings[0][0].includes("timestamp-query"), warnings.join());
});

testEach("overlapping runs each get their own profile, or none", async (models, options) => {
  const session = await open(models, "dense", options);
  const profiles = [];
  const onProfile = (kernels) => profiles.push(kernels);
  const runs = [{ onProfile }, {}, { onProfile }].map((how) =>
    session.run(feedsOf(models.dense), how),
  );
  await Promise.all(runs);
  equal(profiles.length, 2);
  for (const kernels of profiles) {
    const names = kernels.flatMap(({ nodes }) => nodes.map(({ name }) => name));
    equal(names.sort(), ["bias", "product", "shares"]);
    assert(kernels.every(({ provider }) => provider === options.executionProviders[0]));
  }
});

test("endProfiling prints what enableProfiling gathered", async (models) => {
  const printed = spy(console, "log");
  const session = await open(models, "negate", { ...WASM, enableProfiling: true });
  await checkNegates(session);
  await checkNegates(session);
  equal(printed, []);
  session.endProfiling();
  await checkNegates(session);
  session.endProfiling();
  equal(
    printed.map(([line]) => /wasm .*Neg/.test(line)),
    [true, true],
  );
});

test("logLevel and debug choose what reaches the console", async (models) => {
  const calls = ["warn", "info", "debug"].map((method) => spy(console, method));
  const heard = async () => {
    const session = await open(models, "negate", { executionProviders: ["webgl", "webgpu"] });
    await checkNegates(session);
    await session.release();
    return calls.map((each) => each.splice(0).length > 0);
  };
  equal(await heard(), [true, false, false]);
  for (const [count, logLevel] of ["error", "warning", "info", "verbose"].entries()) {
    env.logLevel = logLevel;
    equal(await heard(), [count > 0, count > 1, count > 2]);
  }
  env.logLevel = "fatal";
  equal(await heard(), [false, false, false]);
  env.debug = true;
  equal(await heard(), [true, true, true]);
});

test("env.tenon.settings reach the WebGPU device", async (models) => {
  env.tenon.settings = "webgpu.colour=red";
  await rejects(open(models, "negate", WEBGPU), '"webgpu.colour=red" is not a setting');
  env.tenon.settings = "webgpu.matrix_units=0";
  await checkNegates(await open(models, "negate", WEBGPU));
});

test("debug runs right on WebGPU", async (models) => {
  env.debug = true;
  const messages = spy(console, "debug");
  await checkExample(await open(models, "dense", WEBGPU), models.dense);
  assert(messages.length > 0);
});

test("trace marks create and run on the timeline", async (models) => {
  const [stamps, starts, ends] = ["timeStamp", "time", "timeEnd"].map((name) => spy(console, name));
  await checkNegates(await open(models, "negate", WASM));
  equal([stamps, starts], [[], []]);
  env.trace = true;
  await checkNegates(await open(models, "negate", WASM));
  assert(/InferenceSession.create.*InferenceSession.run/.test(starts.join()), starts.join());
  equal(ends, starts);
  assert(/BEGIN.*create.*END.*create.*BEGIN.*run.*END.*run/.test(stamps.join()), stamps.join());
});

test("a provider reports the capabilities that its device was opened with", async (models) => {
  const hasDot = navigator.gpu.wgslLanguageFeatures.has("packed_4x8_integer_dot_product");
  const language = hasDot ? ["int8-dot"] : [];
  const plain = await open(models, "negate", onDevice(await ownDevice()));
  equal(plain.providers[0].capabilities, language);

  const adapter = await navigator.gpu.requestAdapter();
  const { subgroupMinSize, subgroupMaxSize } = adapter.info;
  const [feature, capability] = adapter.features.has("subgroups")
    ? ["subgroups", `subgroups-${subgroupMinSize}-${subgroupMaxSize}`]
    : ["shader-f16", "float16"];
  const device = await adapter.requestDevice({ requiredFeatures: [feature] });
  const able = await open(models, "negate", onDevice(device));
  equal(able.providers[0].capabilities.sort(), [...language, capability].sort());
});
