// A page that stays alive: runs that yield and stop, downloads, and the proxy.
import { env, InferenceSession, TenonError, Tensor } from "../dist/tenon.bundle.js";
import {
  bytesOf,
  checkExample,
  checkNegates,
  feedsOf,
  floats,
  open,
  ownDevice,
  onDevice,
  spy,
  WASM,
  WEBGPU,
} from "./common.js";
import { assert, close, equal, rejects, test, testEach } from "./harness/page.js";

/** For the model "long", on which these rows take hundreds of kernels and seconds. */
function manyRows(rows = 20000) {
  return { x: new Tensor("float32", new Float32Array(rows * 64), [rows, 64]) };
}

function fetched() {
  const names = performance.getEntriesByType("resource").map(({ name }) => name);
  return names.filter((name) => name.includes("/dist/")).map((name) => name.split("/").at(-1));
}

async function checkStops(models) {
  const session = await open(models, "long", WASM);
  await session.run(manyRows(1));
  const options = { terminate: false };
  setTimeout(() => (options.terminate = true), 30);
  equal((await rejects(session.run(manyRows(), options), "cancelled")).code, "cancelled");
  const signal = AbortSignal.timeout(30);
  const runs = [1, 2].map(() => session.run(manyRows(), ["y"], { signal }));
  await Promise.all(runs.map((run) => rejects(run, "cancelled")));
  await checkExample(session, models.long);
}

async function checkProgress(models) {
  const reports = [];
  const externalData = ["w", "b"].map((path) => ({ path, data: models.folder + path }));
  const onProgress = (progress) => reports.push(progress);
  await open(models, "split", { ...WASM, externalData, onProgress });
  equal(reports.splice(0).at(-1), { loaded: models.splitBytes, total: models.splitBytes });
  await open(models, "padded", { ...WASM, onProgress });
  assert(reports.length > 1, "only the end is reported");
  assert(reports.every(({ loaded }, at) => loaded > (reports[at - 1]?.loaded ?? 0)));
  assert(reports.every(({ total }) => total === reports.at(-1).loaded));
}

async function checkAborts(models) {
  const controller = new AbortController();
  const options = { ...WASM, signal: controller.signal, onProgress: () => controller.abort("no") };
  for (const name of ["padded", "negate"]) {
    const error = await rejects(open(models, name, options), "cancelled");
    equal([error.code, error.cause], ["cancelled", "no"]);
  }
  await checkNegates(await open(models, "negate", WASM));
}

test("terminate and a signal stop a run on wasm", checkStops);

test("a long run gives the page turns, and still its result", async (models) => {
  const session = await open(models, "long", WASM);
  const { x } = models.long.inputs;
  const copies = 500;
  const rows = new Tensor("float32", Array(copies).fill(x.data).flat(), [copies, 64]);
  let turns = 0;
  const timer = setInterval(() => turns++);
  const { y } = await session.run({ x: rows });
  clearInterval(timer);
  assert(turns > 0, "the page had no turn");
  close(y.data.subarray(-64), models.long.outputs.y.data);
});

test("create reports the progress of its files", checkProgress);

test("a signal aborts create, and its download", async (models) => {
  const fetches = spy(globalThis, "fetch");
  await checkAborts(models);
  assert(fetches.find(([url]) => url.endsWith("padded.onnx"))[1].signal.aborted);
});

test("a signal aborts create while the module does not arrive", async (models) => {
  globalThis.fetch = () => new Promise(() => {});
  await rejects(open(models, "negate", { signal: AbortSignal.timeout(10) }), "cancelled");
});

test("without isolation there is one thread, and only the relaxed module is fetched", async (models) => {
  const warnings = spy(console, "warn");
  env.wasm.numThreads = 4;
  await checkExample(await open(models, "layers", WASM), models.layers);
  equal([env.wasm.numThreads, fetched()], [1, ["tenon.bundle.js", "tenon.relaxed.wasm"]]);
  assert(/cross-origin isolation/.test(warnings[0][0]), warnings[0][0]);
});

test("a site may serve the plain module alone", async (models) => {
  const real = globalThis.fetch;
  globalThis.fetch = (url, options) => real(`${url}`.replace("relaxed", "absent"), options);
  await checkExample(await open(models, "layers", WASM), models.layers);
  equal(fetched().at(-1), "tenon.wasm");
});

test("fixed SIMD takes the other module", async (models) => {
  env.wasm.simd = "fixed";
  await checkExample(await open(models, "layers", WASM), models.layers);
  equal(fetched(), ["tenon.bundle.js", "tenon.wasm"]);
});

testEach("the proxy runs a session, and the page loads no module", async (models, options) => {
  env.wasm.proxy = true;
  const bytes = await bytesOf(`${models.folder}negate.onnx`);
  const session = await InferenceSession.create(bytes, options);
  equal([session.inputNames, session.outputMetadata[0].shape], [["x"], ["N"]]);
  const [x, y] = [floats(1, -2), floats(0, 0)];
  const running = session.run({ x }, { y });
  x.data.fill(NaN);
  assert((await running).y === y);
  equal(y.data, [-1, 2]);
  await checkNegates(session);
  const [provider] = options.executionProviders;
  equal([session.nodes[0].place, session.providers[0].name], [provider, provider]);
  await session.release();
  assert(bytes.length > 0 && !fetched().some((name) => name.endsWith(".wasm")));
});

test("the proxy runs the module that the page would", async (models) => {
  const results = [];
  for (const proxy of [false, true]) {
    env.wasm.proxy = proxy;
    results.push((await (await open(models, "layers", WASM)).run(feedsOf(models.layers))).y.data);
  }
  equal(...results); // the two modules round differently
});

test("the proxy passes every kind of value, profiles and errors", async (models) => {
  env.wasm.proxy = true;
  const ports = await InferenceSession.create(
    new URL(`${models.folder}ports.onnx`, location),
    WASM,
  );
  const items = [new Tensor("int64", [1n, -2n])];
  const kernels = [];
  const feeds = { x: new Tensor("float32", [1, 2, 3], [1, 3, 1]), items, maybe: null };
  const { y, has, same } = await ports.run(feeds, { onProfile: (list) => kernels.push(...list) });
  equal([y.dims, has.data, same[0].data], [[1, 3, 1], [0], [1n, -2n]]);
  assert(same[0] instanceof Tensor && kernels.some(({ provider }) => provider === "wasm"));
  const words = await open(models, "words", WASM);
  equal((await words.run({ x: new Tensor("string", ["a", "é"]) })).y.data, ["a", "é"]);
  const red = new ImageData(new Uint8ClampedArray([255, 0, 0, 255]), 1);
  const image = await open(models, "image", WASM);
  equal((await image.run({ x: Tensor.fromImageSource(red) })).y.data, [1, 0, 0]);

  assert((await rejects(words.run({ x: 5 }), "must be a Tensor")) instanceof TypeError);
  const error = await rejects(words.run({}), 'input "x"');
  assert(error instanceof TenonError && error.code === "argument");
  equal((await rejects(open(models, "absent", WASM), "404")).code, "file");
});

test("the proxy refuses what lies on a device", async (models) => {
  env.wasm.proxy = true;
  const x = Tensor.fromGpuBuffer({}, { dataType: "float32", dims: [1] });
  await rejects((await open(models, "negate", WASM)).run({ x }), '"x" must be on the CPU');
  const onGpu = { ...WEBGPU, preferredOutputLocation: "gpu-buffer" };
  await rejects(open(models, "negate", onGpu), "outputs must be on the CPU");
  await rejects(open(models, "negate", onDevice(await ownDevice())), "only plain data");
});

test("with the proxy runs stop, and create reports and aborts", async (models) => {
  env.wasm.proxy = true;
  await checkStops(models);
  await checkProgress(models);
  await checkAborts(models);
});

test("a proxy that cannot start fails create, and the next one tries again", async (models) => {
  env.wasm.proxy = true;
  const { Worker } = globalThis;
  globalThis.Worker = class extends Worker {
    constructor() {
      super("/absent.js");
    }
  };
  equal((await rejects(open(models, "negate", WASM), "env.wasm.proxy")).code, "unavailable");
  globalThis.Worker = Worker;
  await checkNegates(await open(models, "negate", WASM));
});

test("a classic script gives a global, and from another origin its proxy too", async (models) => {
  const src = `http://localhost:${location.port}/bindings/js/dist/tenon.min.js`;
  const before = Object.keys(globalThis);
  await new Promise((onload, onerror) =>
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror })),
  );
  equal(
    Object.keys(globalThis).filter((name) => !before.includes(name)),
    ["ort"],
  );
  const { ort } = globalThis;
  for (const proxy of [false, true]) {
    ort.env.wasm.proxy = proxy;
    await checkNegates(await ort.InferenceSession.create(`${models.folder}negate.onnx`, WASM));
  }
});
