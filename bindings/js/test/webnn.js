// Sessions on real WebNN. tests/providers/test_webnn_sessions.py has the models.
/* global gc, MLContext, MLGraph, MLGraphBuilder, MLTensor */
import { InferenceSession, Tensor } from "../dist/tenon.bundle.js";
import { assert, close, equal, rejects, test } from "./harness/page.js";

const WEBNN = { executionProviders: ["webnn"], strict: true };
const KEEPING = { ...WEBNN, preferredOutputLocation: "ml-tensor" };

function rowsOf({ x }, rows) {
  return new Tensor("float32", x.slice(0, rows * 4), [rows, 4]);
}

function on(context, options = {}) {
  return { ...WEBNN, executionProviders: [{ name: "webnn", context }], ...options };
}

async function checkRun(session, models, model, rows) {
  const { y } = await session.run({ x: rowsOf(models, rows) });
  close(await y.getData(true), model.y[rows]);
}

/** Calls `after` with the object, the result and the arguments of each call of a method. */
function watch(prototype, name, after) {
  const method = prototype[name];
  prototype[name] = function (...values) {
    const result = method.apply(this, values);
    after(this, result, ...values);
    return result;
  };
}

/** Records what the real WebNN is asked to make and to destroy. */
function spy() {
  const seen = { builders: [], builds: 0, dispatches: 0, reads: 0, made: [], live: new Set() };
  const keep = (promise) =>
    promise.then(
      (object) => seen.made.push(object) && seen.live.add(object),
      () => undefined,
    );
  globalThis.MLGraphBuilder = new Proxy(MLGraphBuilder, {
    construct(Builder, values) {
      const builder = new Builder(...values);
      seen.builders.push(new WeakRef(builder));
      return builder;
    },
  });
  watch(MLGraphBuilder.prototype, "build", (_, graph) => keep(graph) && seen.builds++);
  watch(MLContext.prototype, "createTensor", (_, tensor) => keep(tensor));
  watch(MLContext.prototype, "dispatch", () => seen.dispatches++);
  watch(MLContext.prototype, "readTensor", () => seen.reads++);
  watch(navigator.ml, "createContext", (_, context) => keep(context));
  for (const { prototype } of [MLContext, MLGraph, MLTensor]) {
    watch(prototype, "destroy", (object) => seen.live.delete(object));
  }
  return seen;
}

function liveKinds({ live }) {
  return [...live].map((object) => object.constructor.name).sort();
}

async function collectGarbage() {
  for (let round = 0; round < 3; round++) {
    await gc({ type: "major", execution: "async" });
    await new Promise((resume) => setTimeout(resume));
  }
}

function captureWarnings() {
  const warnings = [];
  console.warn = (message) => warnings.push(message);
  return warnings;
}

async function mlTensorOf(context, data, shape) {
  const descriptor = { dataType: "float32", shape, readable: true, writable: true };
  const mlTensor = await context.createTensor(descriptor);
  context.writeTensor(mlTensor, Float32Array.from(data));
  return Tensor.fromMLTensor(mlTensor, { dataType: "float32", dims: shape });
}

// ---- Partitions

test("each partition has one builder, which is dropped", async (models) => {
  const seen = spy();
  const warnings = captureWarnings();
  const session = await InferenceSession.create(models.cut.url, { executionProviders: ["webnn"] });
  await checkRun(session, models, models.cut, 2);
  equal(
    session.nodes.map(({ place }) => place),
    ["webnn", "wasm", "webnn", "wasm", "webnn", "webnn"],
  );
  equal(session.nodes[1].reason, "webnn: WebNN has no rem of float32");
  assert(/2 nodes left provider webnn/.test(warnings[0]), warnings[0]);
  equal([seen.builders.length, seen.builds, seen.dispatches], [3, 3, 3]);
  await collectGarbage();
  equal(seen.builders.filter((builder) => builder.deref()).length, 0);
  await checkRun(session, models, models.cut, 2);
  equal([seen.builders.length, seen.dispatches], [3, 6]);
});

test("strict mode names the node that WebNN declines", async (models) => {
  const session = await InferenceSession.create(models.cut.url, WEBNN);
  const error = await rejects(
    session.run({ x: rowsOf(models, 1) }),
    /Mod.*provider webnn declines it: WebNN has no rem of float32/,
  );
  equal(error.code, "unsupported");
});

test("placement follows the limits of the context", async (models) => {
  const context = await navigator.ml.createContext();
  const limits = context.opSupportLimits();
  limits.matmul.b.dataTypes = ["float16"];
  limits.tanh.input.rankRange = { min: 4, max: 4 };
  context.opSupportLimits = () => limits;
  const session = await InferenceSession.create(models.cut.url, on(context, { strict: false }));
  await checkRun(session, models, models.cut, 3);
  equal(session.nodes[0].reason, "webnn: this WebNN has no matmul of float32");
  equal(session.nodes[4].reason, "webnn: this WebNN has no tanh of rank 2");
  equal(session.nodes[5].place, "webnn");
});

test("webgpu takes the nodes that webnn declines", async (models) => {
  const session = await InferenceSession.create(models.cut.url, {
    executionProviders: ["webnn", "webgpu"],
    preferredOutputLocation: "gpu-buffer",
  });
  const { y } = await session.run({ x: rowsOf(models, 3) });
  equal(y.location, "gpu-buffer");
  close(await y.getData(), models.cut.y[3]);
  equal(
    session.nodes.map(({ place }) => place),
    ["webnn", "webgpu", "webnn", "webgpu", "webnn", "webnn"],
  );
});

test("graphs are cached by shape, and a steady run makes nothing", async (models) => {
  const seen = spy();
  const session = await InferenceSession.create(models.layer.url, WEBNN);
  for (const rows of [1, 2, 3]) {
    await checkRun(session, models, models.layer, rows);
  }
  const made = seen.made.length;
  for (const rows of [2, 1, 3, 3]) {
    await checkRun(session, models, models.layer, rows);
  }
  equal([seen.builds, seen.made.length], [3, made]);
  const [{ name, uploadedBytes, downloadedBytes }] = session.providers;
  equal([name, uploadedBytes, downloadedBytes], ["webnn", 240, 240]);
});

test("the graphs of old shapes are destroyed", async (models) => {
  const seen = spy();
  const session = await InferenceSession.create(models.layer.url, WEBNN);
  for (let rows = 1; rows <= 40; rows++) {
    await session.run({ x: new Tensor("float32", new Float32Array(rows * 4), [rows, 4]) });
  }
  equal(liveKinds(seen).filter((kind) => kind === "MLGraph").length, 31); // each counts as 12 MiB
  await checkRun(session, models, models.layer, 1);
});

test("a model of fixed shapes is built by create", async (models) => {
  const seen = spy();
  const session = await InferenceSession.create(models.fixed.url, WEBNN);
  equal(liveKinds(seen), ["MLContext", "MLGraph"]);
  await checkRun(session, models, models.layer, 2);
  equal(seen.builds, 1);
});

// This Chromium has no constant tensors, so stand-ins give their elements to its real builder.
test("graphs share their weights where there are constant tensors", async (models) => {
  const constants = [];
  MLContext.prototype.createConstantTensor = async (descriptor, view) => {
    const tensor = { descriptor, elements: view.slice(), destroy: () => (tensor.elements = null) };
    constants.push(tensor);
    return tensor;
  };
  const { constant } = MLGraphBuilder.prototype;
  MLGraphBuilder.prototype.constant = function (first, second) {
    return constant.call(this, first.descriptor ?? first, second ?? first.elements);
  };
  const session = await InferenceSession.create(models.layer.url, WEBNN);
  for (const rows of [1, 2, 3]) {
    await checkRun(session, models, models.layer, rows);
  }
  const sizes = () => constants.flatMap(({ elements }) => elements?.byteLength ?? []);
  equal(sizes(), [64, 16]);
  await session.release();
  await new Promise((resume) => setTimeout(resume));
  equal(sizes(), []);
});

// ---- Tensors

test("an output stays in an MLTensor and is fed back", async (models) => {
  const seen = spy();
  const session = await InferenceSession.create(models.layer.url, KEEPING);
  const first = (await session.run({ x: rowsOf(models, 3) })).y;
  const second = (await session.run({ x: first })).y;
  equal(
    [first.location, second.location, second.dims, seen.reads],
    ["ml-tensor", "ml-tensor", [3, 4], 0],
  );
  assert(second.mlTensor instanceof MLTensor && second.mlTensor !== first.mlTensor);
  await checkRun(session, models, models.layer, 3);
  close(await first.getData(), models.layer.y[3]);
  close(await second.getData(), models.twice);
});

test("the page's own MLTensors are inputs and outputs", async (models) => {
  const context = await navigator.ml.createContext();
  const x = await mlTensorOf(context, models.x, [3, 4]);
  const y = await mlTensorOf(context, Array(12).fill(0), [3, 4]);
  const session = await InferenceSession.create(models.cut.url, on(context, { strict: false }));
  assert((await session.run({ x }, { y })).y === y);
  await session.release();
  close(new Float32Array(await context.readTensor(y.mlTensor)), models.cut.y[3]);
  close(new Float32Array(await context.readTensor(x.mlTensor)), models.x);
});

test("one MLTensor can be two inputs", async (models) => {
  // The specification forbids this in a dispatch, though Chromium lets it pass.
  watch(MLContext.prototype, "dispatch", (_, __, ___, inputs) => {
    assert(new Set(Object.values(inputs)).size === Object.keys(inputs).length, "a tensor twice");
  });
  const context = await navigator.ml.createContext();
  const x = await mlTensorOf(context, models.x, [3, 4]);
  const seen = spy();
  const session = await InferenceSession.create(models.pair.url, on(context));
  for (const { y } of await Promise.all([1, 2, 3].map(() => session.run({ x, z: x })))) {
    close(
      y.data,
      models.x.map((each) => Math.exp(each) - each),
    );
  }
  await session.release();
  equal([seen.builds, liveKinds(seen)], [2, []]);
});

test("an unsuitable MLTensor is refused", async (models) => {
  const context = await navigator.ml.createContext();
  const session = await InferenceSession.create(models.layer.url, on(context));
  const x = await mlTensorOf(context, models.x, [3, 4]);
  const form = { dataType: "float32", dims: [2, 4] };
  await rejects(
    session.run({ x: Tensor.fromMLTensor(x.mlTensor, form) }),
    "its MLTensor is float32 [3,4]",
  );
  await rejects(session.run({ x: Tensor.fromMLTensor({}, form) }), "must be an MLTensor");
  await rejects(session.run({ x }, { y: x }), "WebNN cannot run the graph");
  const foreign = await mlTensorOf(await navigator.ml.createContext(), models.x, [3, 4]);
  equal(
    (await rejects(session.run({ x: foreign }), "WebNN cannot run the graph")).code,
    "argument",
  );
  x.mlTensor.destroy();
  await rejects(session.run({ x }), "WebNN cannot run the graph");
  await checkRun(session, models, models.layer, 3);
});

test("a cache grows from one MLTensor to the next", async (models) => {
  const session = await InferenceSession.create(models.cache.url, KEEPING);
  let past = new Tensor("float32", [], [0, 4]);
  for (const row of [0, 1, 2]) {
    const x = new Tensor("float32", models.x.slice(row * 4, row * 4 + 4), [1, 4]);
    const { y } = await session.run({ past, x });
    past.dispose();
    past = y;
    equal(past.mlTensor.shape, [row + 1, 4]);
  }
  close(await past.getData(), models.x);
});

test("outputs that no MLTensor can hold are on the CPU", async (models) => {
  const session = await InferenceSession.create(models.kinds.url, { ...KEEPING, strict: false });
  const { y, wide, places } = await session.run({ x: rowsOf(models, 3) });
  equal([y.location, y.type, y.mlTensor.dataType], ["ml-tensor", "bool", "uint8"]);
  equal(
    await y.getData(),
    models.x.map((each) => Number(each < 0.75)),
  );
  equal([wide.location, wide.data], ["cpu", models.x]);
  equal([places.location, places.dims], ["cpu", [2, 0]]);
});

test("an output goes to another session on its context, and to no other", async (models) => {
  const source = await InferenceSession.create(models.layer.url, KEEPING);
  const { y } = await source.run({ x: rowsOf(models, 3) });
  const sibling = await InferenceSession.create(models.layer.url, WEBNN);
  close((await sibling.run({ x: y })).y.data, models.twice);
  const stranger = await InferenceSession.create(
    models.layer.url,
    on(await navigator.ml.createContext()),
  );
  await rejects(stranger.run({ x: y }), "call getData first");
  await y.getData();
  close((await stranger.run({ x: y })).y.data, models.twice);
});

test("a cache with gaps comes over from webgpu", async (models) => {
  const options = { executionProviders: ["webgpu"], preferredOutputLocation: "gpu-buffer" };
  const source = await InferenceSession.create(models.cache.url, options);
  const x = new Tensor("float32", models.x.slice(8), [1, 4]);
  const { y } = await source.run({ past: rowsOf(models, 2), x });
  const both = { executionProviders: ["webnn", "webgpu"] };
  const session = await InferenceSession.create(models.layer.url, both);
  close((await session.run({ x: y })).y.data, models.layer.y[3]);
  equal(session.nodes[0].place, "webnn");
});

// ---- Lifetimes

test("release destroys the graphs, the tensors and the context", async (models) => {
  const seen = spy();
  const session = await InferenceSession.create(models.cut.url, { executionProviders: ["webnn"] });
  await checkRun(session, models, models.cut, 1);
  await checkRun(session, models, models.cut, 2);
  equal([...new Set(liveKinds(seen))], ["MLContext", "MLGraph", "MLTensor"]);
  await session.release();
  equal(liveKinds(seen), []);
});

test("release leaves the page's context", async (models) => {
  const seen = spy();
  const context = await navigator.ml.createContext();
  for (let round = 0; round < 2; round++) {
    const session = await InferenceSession.create(models.layer.url, on(context));
    await checkRun(session, models, models.layer, 1);
    await session.release();
    equal(liveKinds(seen), ["MLContext"]);
  }
});

test("a kept output outlives its session", async (models) => {
  const seen = spy();
  const session = await InferenceSession.create(models.layer.url, KEEPING);
  const { y } = await session.run({ x: rowsOf(models, 3) });
  await session.release();
  equal(liveKinds(seen), ["MLContext", "MLTensor"]);
  close(await y.getData(true), models.layer.y[3]);
  equal(liveKinds(seen), []);
});

test("a forgotten output is freed", async (models) => {
  const seen = spy();
  const session = await InferenceSession.create(models.layer.url, KEEPING);
  await session.run({ x: rowsOf(models, 3) }).then(() => undefined);
  await session.release();
  await collectGarbage();
  equal(liveKinds(seen), []);
});

test("sessions with the same options share a context", async (models) => {
  const asked = [];
  watch(navigator.ml, "createContext", (_, __, options) => asked.push(options));
  const frugal = { name: "webnn", deviceType: "cpu", powerPreference: "low-power" };
  const create = (provider) =>
    InferenceSession.create(models.layer.url, { executionProviders: [provider] });
  const sessions = [await create(frugal), await create(frugal)];
  equal(asked, [{ accelerated: false, deviceType: "cpu", powerPreference: "low-power" }]);
  sessions.push(...(await Promise.all([create("webnn"), create("webnn")])));
  await sessions.shift().release();
  await sessions.pop().release();
  await Promise.all(sessions.map((session) => checkRun(session, models, models.layer, 2)));
});

test("accelerated goes to the context, and tells contexts apart", async (models) => {
  const asked = [];
  watch(navigator.ml, "createContext", (_, __, { accelerated }) => asked.push(accelerated));
  for (const options of [{}, { accelerated: true }, { accelerated: false }]) {
    const executionProviders = [{ name: "webnn", ...options }];
    const session = await InferenceSession.create(models.layer.url, { executionProviders });
    await checkRun(session, models, models.layer, 1);
  }
  equal(asked, [true, false]);
});

test("overlapping runs give their own results", async (models) => {
  const session = await InferenceSession.create(models.cut.url, { executionProviders: ["webnn"] });
  const runs = [1, 2, 3, 3, 1, 2, 2, 3, 1].map((rows) =>
    checkRun(session, models, models.cut, rows),
  );
  await Promise.all([...runs, session.release()]);
});

test("a run that is cancelled while its graph builds leaves nothing", async (models) => {
  const seen = spy();
  const session = await InferenceSession.create(models.layer.url, WEBNN);
  const controller = new AbortController();
  const run = session.run({ x: rowsOf(models, 1) }, { signal: controller.signal });
  controller.abort();
  await rejects(run, "cancelled");
  await session.release();
  equal([seen.builds, liveKinds(seen)], [1, []]);
});

test("a profile has one record for each partition", async (models) => {
  const session = await InferenceSession.create(models.cut.url, { executionProviders: ["webnn"] });
  let kernels;
  const { y } = await session.run(
    { x: rowsOf(models, 3) },
    { onProfile: (all) => (kernels = all) },
  );
  close(y.data, models.cut.y[3]);
  const graphs = kernels.filter(({ provider }) => provider === "webnn");
  equal(
    graphs.map(({ kernel, nodes, inputs }) => [
      kernel,
      nodes.map(({ opType }) => opType),
      inputs.length,
    ]),
    [
      ["graph", ["MatMul"], 1],
      ["graph", ["Add"], 2],
      ["graph", ["Tanh", "Add"], 2],
    ],
  );
  equal(graphs[0].outputs, [{ dims: [3, 4], dataType: "float32" }]);
  assert(graphs.every(({ startTime, endTime }) => startTime > 0 && endTime >= startTime));
});

// ---- Faults

test("without WebNN the next provider takes over and says so", async (models) => {
  delete Navigator.prototype.ml;
  const warnings = captureWarnings();
  const session = await InferenceSession.create(models.layer.url, {
    executionProviders: ["webnn", "wasm"],
  });
  await checkRun(session, models, models.layer, 2);
  equal(
    session.providers.map(({ name }) => name),
    ["wasm"],
  );
  assert(/provider webnn is unavailable: this browser has no WebNN/.test(warnings[0]), warnings[0]);
  const error = await rejects(InferenceSession.create(models.layer.url, WEBNN), "has no WebNN");
  equal(error.code, "unavailable");
});

test("wrong options are refused", async (models) => {
  const create = (options) =>
    InferenceSession.create(models.layer.url, {
      executionProviders: [{ name: "webnn", ...options }, "wasm"],
    });
  await rejects(create({ context: {} }), "must be an MLContext");
  await rejects(create({ powerPreference: "most" }), "no MLContext can be created");
});

test("a lost context rejects its runs, and a new session works", async (models) => {
  const seen = spy();
  const session = await InferenceSession.create(models.layer.url, WEBNN);
  await checkRun(session, models, models.layer, 1);
  const runs = [1, 2, 3].map((rows) => session.run({ x: rowsOf(models, rows) }));
  const [context] = seen.made;
  context.destroy();
  await Promise.all(runs.map((run) => rejects(run, "the MLContext was lost")));
  await rejects(session.run({ x: rowsOf(models, 1) }), "the MLContext was lost");
  await checkRun(await InferenceSession.create(models.layer.url, WEBNN), models, models.layer, 1);
  await session.release();
  await rejects(
    InferenceSession.create(models.layer.url, on(context)),
    "the page's MLContext is lost",
  );
});

test("a failed build or tensor rejects the run, and the next one works", async (models) => {
  const session = await InferenceSession.create(models.layer.url, WEBNN);
  const failures = [
    [MLGraphBuilder.prototype, "build", "WebNN cannot build the graph: no room"],
    [MLContext.prototype, "createTensor", "WebNN cannot write a tensor: no room"],
  ];
  for (const [at, [prototype, name, message]] of failures.entries()) {
    const method = prototype[name];
    prototype[name] = () => Promise.reject(new DOMException("no room", "UnknownError"));
    await rejects(session.run({ x: rowsOf(models, at + 1) }), message);
    prototype[name] = method;
    await checkRun(session, models, models.layer, at + 1);
  }
});

function refuseGraphs(name = "NotSupportedError") {
  const refusal = new DOMException("no such graph", name);
  MLGraphBuilder.prototype.build = () => Promise.reject(refusal);
}

test("the next provider runs a graph that the browser refuses", async (models) => {
  const seen = spy();
  const warnings = captureWarnings();
  refuseGraphs();
  for (const { url } of [models.layer, models.fixed]) {
    const session = await InferenceSession.create(url, { executionProviders: ["webnn", "wasm"] });
    await Promise.all([2, 2, 2].map((rows) => checkRun(session, models, models.layer, rows)));
    equal(
      session.nodes.map(({ place }) => place),
      ["wasm", "wasm"],
    );
    equal(warnings.splice(0).filter((text) => text.includes("no such graph")).length, 1);
    await session.release();
  }
  await new Promise((resume) => setTimeout(resume));
  equal(liveKinds(seen), []);
});

test("a graph that is refused as the specification has it counts as unsupported", async (models) => {
  captureWarnings();
  refuseGraphs("OperationError");
  const error = await rejects(InferenceSession.create(models.fixed.url, WEBNN), "no such graph");
  equal(error.code, "unsupported");
  const session = await InferenceSession.create(models.fixed.url, { ...WEBNN, strict: false });
  await checkRun(session, models, models.layer, 2);
});

test("MLTensors still serve a session whose graph the browser refuses", async (models) => {
  captureWarnings();
  const context = await navigator.ml.createContext();
  const options = on(context, { strict: false, preferredOutputLocation: "ml-tensor" });
  const session = await InferenceSession.create(models.layer.url, options);
  await checkRun(session, models, models.layer, 1);
  refuseGraphs();
  const first = await session.run({ x: await mlTensorOf(context, models.x, [3, 4]) });
  const { y } = await session.run({ x: first.y });
  equal([first.y.location, y.location], ["ml-tensor", "ml-tensor"]);
  close(await y.getData(), models.twice);
});

/** Makes the call of WebNN that `countdown` reaches fail as that call can. `destroy` cannot. */
function injectFaults() {
  const fault = { countdown: -1, failed: undefined };
  const PROMISING = ["createContext", "createTensor", "readTensor", "build"];
  const attempt = (name, call) => {
    if (fault.countdown-- !== 0) {
      return call();
    }
    fault.failed = name;
    const error = new DOMException("injected", "UnknownError");
    if (PROMISING.includes(name)) {
      return Promise.reject(error);
    }
    throw error;
  };
  const operators = Object.getOwnPropertyNames(MLGraphBuilder.prototype);
  const calls = [
    [navigator.ml, ["createContext"]],
    [MLContext.prototype, ["opSupportLimits", "createTensor", "writeTensor", "readTensor"]],
    [MLContext.prototype, ["dispatch"]],
    [MLGraphBuilder.prototype, operators.filter((name) => name !== "constructor")],
  ];
  for (const [owner, names] of calls) {
    for (const name of names) {
      const method = owner[name];
      owner[name] = function (...values) {
        return attempt(name, () => method.apply(this, values));
      };
    }
  }
  globalThis.MLGraphBuilder = new Proxy(MLGraphBuilder, {
    construct: (Builder, values) => attempt("MLGraphBuilder", () => new Builder(...values)),
  });
  return fault;
}

/** Fails each call in turn, through create, run and release. Gives the names of those calls. */
async function failEachCall(models, model, options) {
  const seen = spy();
  const fault = injectFaults();
  const failed = new Set();
  for (let turn = 0; ; turn++) {
    Object.assign(fault, { countdown: turn, failed: undefined });
    let session;
    const use = async () => {
      session ??= await InferenceSession.create(model.url, options);
      const { y } = await session.run({ x: rowsOf(models, 2) });
      close(await y.getData().finally(() => y.dispose()), model.y[2]);
    };
    const [{ reason }] = await Promise.allSettled([use()]);
    if (!fault.failed) {
      assert(!reason, reason?.message);
      return failed;
    }
    const where = `call ${turn}, ${fault.failed}`;
    const fallsBack = !options.strict && session?.providers[0].name === "wasm";
    const isReported = reason?.name === "TenonError" && reason.message.includes("injected");
    assert(fallsBack ? !reason : isReported, `${where}, gave ${reason}`);
    await use();
    await session.release();
    await new Promise((resume) => setTimeout(resume));
    equal([where, liveKinds(seen)], [where, []]);
    failed.add(fault.failed);
  }
}

test("each call may fail while a kept output is made and read", async (models) => {
  const failed = await failEachCall(models, models.layer, KEEPING);
  const expected = `MLGraphBuilder add build constant createContext createTensor dispatch input matmul
    opSupportLimits readTensor writeTensor`;
  equal(
    expected.split(/\s+/).filter((name) => !failed.has(name)),
    [],
  );
});

test("each call may fail while create builds", async (models) => {
  const model = { ...models.layer, url: models.fixed.url };
  assert((await failEachCall(models, model, WEBNN)).has("build"));
});

test("each call may fail between partitions", async (models) => {
  assert((await failEachCall(models, models.cut, { executionProviders: ["webnn"] })).has("tanh"));
});
