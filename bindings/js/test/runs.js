// Runs: their arguments, several at once, and their ends.
import { env, Tensor } from "../dist/tenon.bundle.js";
import { checkNegates, checkTensor, feedsOf, floats, open, WASM, WEBGPU } from "./common.js";
import { assert, equal, rejects, test, testEach } from "./harness/page.js";

/** So large that a countdown from it never moves. */
const ENDLESS = 1e30;

function ramp(length) {
  return Array.from({ length }, (_, at) => 1000 * length + at);
}

testEach("fetches choose the outputs, and may hold their tensors", async (models, options) => {
  const session = await open(models, "dense", options);
  const feeds = feedsOf(models.dense);
  equal(Object.keys(await session.run(feeds, ["z"])), ["z"]);
  const z = new Tensor("float32", new Float32Array(130).subarray(2), [2, 64]);
  const outputs = await session.run(feeds, { z, y: null }, {});
  assert(outputs.z === z);
  await checkTensor(z, models.dense.outputs.z);
  await checkTensor(outputs.y, models.dense.outputs.y);
});

testEach("sequences, optionals and empty tensors pass in and out", async (models, options) => {
  const session = await open(models, "ports", options);
  const x = new Tensor("float32", [], [0, 3, 2]);
  const items = [new Tensor("int64", [1n, -(2n ** 60n) - 1n]), new Tensor("int64", [3n, 4n])];
  const { y, count, has, same } = await session.run({ x, items, maybe: null });
  equal([y.dims, count.data, has.data], [[0, 3, 2], [2n], [0]]);
  equal([same.length, same[0].data, same[1].data], [2, items[0].data, items[1].data]);
  equal((await session.run({ x, items: [], maybe: floats(1) })).has.data, [1]);
});

test("wrong arguments are named, and leave the session working", async (models) => {
  const session = await open(models, "negate", WASM);
  const [x, disposed] = [floats(1, 2), floats(1)];
  disposed.dispose();
  const faults = [
    [[{}], /input "x"/],
    [[{ x, extra: x }], /"extra"/],
    [[{ x: new Tensor("int32", [1]) }], /"x".*int32.*float32/],
    [[{ x: new Tensor("string", ["a"]) }], /string/],
    [[{ x: new Tensor("float32", [1], [1, 1]) }], /"x" has shape \[1,1\]/],
    [[{ x: { type: "float32", dims: [3], data: x.data } }], "takes 12 bytes"],
    [[{ x: { type: "float32", dims: [2 ** 30 + 2], data: x.data } }], /memory|takes/],
    [[{ x: { type: "float32", dims: [-2], data: x.data } }], /negative|-2/],
    [[{ x: disposed }], "disposed"],
    [[{ x: undefined }], '"x" must be a Tensor'],
    [[{ x: [null] }], '"x" must be a Tensor'],
    [[[x]], "the feeds must be an object"],
    [[{ x }, []], "one or more names"],
    [[{ x }, ["absent"]], /"absent"/],
    [[{ x }, { y: floats(0) }], /output "y" is float32 \[2\]/],
  ];
  for (const [values, message] of faults) {
    await rejects(session.run(...values), message);
  }
  await checkNegates(session);
});

testEach("overlapping runs each get their own result", async (models, options) => {
  const sessions = await Promise.all([0, 1].map(() => open(models, "negate", options)));
  const lengths = [5, 5, 5, 900, 1, 5, 64, 900, 5, 5, 2, 5];
  const runs = lengths.map((length, at) => {
    const x = floats(...ramp(length).map((value) => value + at));
    const run = sessions[Number(at % 4 === 3)].run({ x });
    x.data.fill(NaN);
    return run;
  });
  await rejects(sessions[0].run({}), '"x"');
  (await Promise.all(runs)).forEach(({ y }, at) => {
    const expected = ramp(lengths[at]).map((value) => -value - at);
    equal(y.data, expected);
  });
});

testEach("release lets the runs in flight end, and refuses later ones", async (models, options) => {
  const session = await open(models, "negate", options);
  const runs = [1, 2, 3, 4, 5].map((value) => session.run({ x: floats(value) }));
  const released = session.release();
  await rejects(session.run({ x: floats(1) }), "released");
  await Promise.all([released, session.release()]);
  const results = (await Promise.all(runs)).map(({ y }) => y.data[0]);
  equal(results, [-1, -2, -3, -4, -5]);
});

testEach("a run that is cancelled beforehand does not start", async (models, options) => {
  const session = await open(models, "countdown", options);
  for (const how of [{ terminate: true }, { signal: AbortSignal.abort() }]) {
    const error = await rejects(session.run({ x: floats(ENDLESS) }, how), "cancelled");
    equal(error.code, "cancelled");
  }
});

test("a session's limits stop a run", async (models) => {
  for (const [limit, message] of [
    [{ loopLimit: 5 }, "loop limit of 5 iterations"],
    [{ memoryLimit: 1 }, "past the memory limit"],
  ]) {
    const opening = open(models, "countdown", { ...WASM, ...limit });
    const running = opening.then((session) => session.run({ x: floats(ENDLESS) }));
    await rejects(running, message);
  }
});

test("a model of a later opset needs an assumed one", async (models) => {
  equal((await rejects(open(models, "future", WASM), "99")).code, "unsupported");
  await rejects(open(models, "future", { ...WASM, assumedOpset: 2.5 }), "assumedOpset must be");
  await rejects(open(models, "future", { ...WASM, precision: "half" }), "precision must be");
  const options = { ...WASM, assumedOpset: 26, precision: "float16" };
  const session = await open(models, "future", options);
  equal((await session.run({ x: floats(1, -2) })).y.data, [-1, 2]);
});

testEach("a list of one element stands for a scalar", async (models, options) => {
  const session = await open(models, "scalar", options);
  equal((await session.run({ x: floats(3) })).y.data, [-3]);
});

test("a signal stops an endless loop, and the runs that wait behind it", async (models) => {
  const session = await open(models, "countdown", WEBGPU);
  equal((await session.run({ x: floats(3.5) })).y.data, [0.5]);
  const signal = AbortSignal.timeout(50);
  const runs = [1, 2, 3].map(() => session.run({ x: floats(ENDLESS) }, { signal }));
  const last = session.run({ x: floats(2.25) });
  await Promise.all(runs.map((run) => rejects(run, "cancelled")));
  equal((await last).y.data, [0.25]);
});

test("int8 products are exact, whatever the engine's dot product does", async (models) => {
  const outputs = await (await open(models, "int8", WASM)).run(feedsOf(models.int8));
  for (const [name, { data }] of Object.entries(models.int8.outputs)) {
    equal(outputs[name].data, data);
  }
});

testEach("onlyIfPrepared refuses a run until prepare has planned it", async (models, options) => {
  for (const proxy of [false, true]) {
    env.wasm.proxy = proxy;
    const session = await open(models, "negate", options);
    for (const length of [3, 20000]) {
      const [x, y] = [1, 7].map(
        (fill) => new Tensor("float32", new Float32Array(length).fill(fill)),
      );
      const run = () => session.run({ x }, { y }, { onlyIfPrepared: true });
      equal((await rejects(run(), "not prepared")).code, "unprepared");
      await session.prepare({ x }, { y });
      equal(y.data.at(-1), 7);
      await run();
      equal(y.data.at(-1), -1);
    }
    await session.release();
  }
});
