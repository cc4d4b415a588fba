// Tensors between JavaScript and WebGPU, past the module's memory. They run in a page and in Node.
import { env, Tensor } from "../dist/tenon.bundle.js";
import { onDevice, open, ownDevice, spy, WEBGPU } from "./common.js";
import { assert, equal, rejects, test } from "./harness/page.js";

const COUNT = 1 << 16;

/** Gives a function that says whether the module's memory holds these numbers in a row. */
function watchMemory() {
  const instances = spy(WebAssembly, "instantiate");
  return (numbers) => {
    const words = new Float32Array(instances[0][1].env.memory.buffer);
    return words.some((_, at) => numbers.every((number, step) => words[at + step] === number));
  };
}

function ramp(first, count = COUNT) {
  return new Tensor(
    "float32",
    Float32Array.from({ length: count }, (_, at) => first + at),
  );
}

function checkRamp({ data }, first, sign, count = COUNT) {
  assert(data.length === count && data.every((value, at) => value === sign * (first + at)));
}

test("a large input and its output never lie in the module's memory", async (models) => {
  const holds = watchMemory();
  const session = await open(models, "negate", WEBGPU);
  checkRamp((await session.run({ x: ramp(1e6) })).y, 1e6, -1);
  assert(holds([1e6 + 500, 1e6 + 501]), "the first run's input is not seen");

  const y = new Tensor("float32", new Float32Array(COUNT + 1).subarray(1));
  const inputs = [2e6, 3e6, 4e6, 5e6].map((first) => ramp(first));
  const runs = inputs.map((x, at) => session.run({ x }, { y: at ? null : y }));
  inputs.forEach(({ data }) => data.fill(0));
  (await Promise.all(runs)).forEach((outputs, at) => checkRamp(outputs.y, (at + 2) * 1e6, -1));
  checkRamp(y, 2e6, -1);
  for (const value of [2e6, -2e6, 5e6, -5e6].map((first) => first + Math.sign(first) * 500)) {
    assert(!holds([value, value + Math.sign(value)]), `${value} has passed through`);
  }
  const [{ uploadedBytes, downloadedBytes }] = session.providers;
  equal([uploadedBytes, downloadedBytes], [5 * 4 * COUNT, 5 * 4 * COUNT]);
  await rejects(session.run({ x: { ...ramp(0), dims: [5], data: ramp(0).data } }), "20 bytes");
  await session.release();
});

test("an output that is too large to bind arrives whole", async (models) => {
  env.tenon.settings = "webgpu.binding_kib=96";
  const session = await open(models, "negate", WEBGPU);
  for (const y of [null, null, ramp(0)]) {
    checkRamp((await session.run({ x: ramp(7) }, { y })).y, 7, -1);
  }
  await session.release();
});

test("tensors of many megabytes pass whole, in runs that overlap", async (models) => {
  const session = await open(models, "negate", WEBGPU);
  const check = async (count, first) => {
    const { y } = await session.run({ x: ramp(first, count) });
    checkRamp(y, first, -1, count);
  };
  const counts = [2_200_001, 600_000, 2_200_001, 2_300_003, 600_000, 700_000];
  await check(1, 0);
  await Promise.all(counts.map(check));
  await check(counts[0], 8);
  await check(counts[1], 9);
  await session.release();
});

test("an input that is left on the GPU as an output keeps its buffer", async (models) => {
  const options = { ...WEBGPU, preferredOutputLocation: { same: "gpu-buffer" } };
  const session = await open(models, "through", onDevice(await ownDevice(), options));
  const results = [];
  for (const first of [1, 2e6, -3e6]) {
    results.push([first, await session.run({ x: ramp(first) })]);
  }
  for (const [first, { same, shape, negative }] of results) {
    checkRamp({ data: await same.getData(true) }, first, 1);
    equal(
      [shape.data, new Set(negative.data).size, negative.data[0]],
      [[BigInt(COUNT)], 1, Number(first < 0)],
    );
  }
  await session.release();
});

test("a session that is partly on wasm keeps its inputs in the module", async (models) => {
  const session = await open(models, "wide", { executionProviders: ["webgpu"] });
  const d = new Tensor("float64", new Float64Array(COUNT).fill(3));
  for (const first of [1, 2]) {
    const { y, e } = await session.run({ x: ramp(first), d });
    checkRamp(y, first, -1);
    assert(e.data.every((value) => value === 9));
  }
  equal(session.providers[0].uploadedBytes, 2 * 4 * COUNT);
  await session.release();
});
