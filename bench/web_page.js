// The part of web.js that runs in the page, and of web_node.js. All programs have the same API.
const ARRAYS = { float32: Float32Array, int64: BigInt64Array };
const LEAST_RUNS = 3;
const WARM_UP_SHARE = 0.5; // of the time asked for, in which the engine optimises the hot functions

async function fetchBytes(url) {
  return (await fetch(url)).arrayBuffer();
}

function readTensors(read, folder, tensors) {
  const readOne = async ({ file, type, dims }) => {
    return { type, dims, data: new ARRAYS[type](await read(folder + file)) };
  };
  return Promise.all(tensors.map(readOne));
}

/** The L2 norm of the difference, over that of the expected values. */
function relativeError(actual, expected) {
  if (actual.dims.join() !== expected.dims.join()) {
    throw new Error(`an output has the shape [${actual.dims}] instead of [${expected.dims}]`);
  }
  let [difference, size] = [0, 0];
  expected.data.forEach((wanted, at) => {
    difference += (actual.data[at] - wanted) ** 2;
    size += wanted ** 2;
  });
  if (!Number.isFinite(difference)) {
    throw new Error("an output is not finite");
  }
  return Math.sqrt(difference / size);
}

async function repeat(run, seconds, least) {
  const times = [];
  const end = performance.now() + seconds * 1000;
  while (times.length < least || performance.now() < end) {
    const start = performance.now();
    await run();
    times.push(performance.now() - start);
    await new Promise((resolve) => setTimeout(resolve)); // or a loop of promises starves the page
  }
  return times;
}

/** Gives a function that ends the watch, and says how long the page had to wait at most. */
function watchStalls() {
  let [last, longest] = [performance.now(), 0];
  const tick = () => {
    longest = Math.max(longest, performance.now() - last);
    last = performance.now();
  };
  const timer = setInterval(tick);
  return () => {
    clearInterval(timer);
    tick();
    return longest;
  };
}

async function describeDevice(provider, threads) {
  if (provider === "wasm") {
    return { device: threads === 1 ? "one thread" : `${threads} threads`, is_software: false };
  }
  const { vendor, architecture, isFallbackAdapter } = (await navigator.gpu.requestAdapter()).info;
  const warning = isFallbackAdapter ? " (software: its times say nothing about a GPU)" : "";
  return { device: `${vendor} ${architecture}${warning}`, is_software: isFallbackAdapter };
}

export async function measure(task, read = fetchBytes) {
  const model = new Uint8Array(await read(task.model));
  const inputs = await readTensors(read, task.tensors, task.inputs);
  const expected = await readTensors(read, task.tensors, task.outputs);

  const start = performance.now();
  const { env, InferenceSession, Tensor } = (await import(task.program)).default;
  Object.assign(env.wasm, { numThreads: task.threads, proxy: task.proxy });
  Object.assign(env.tenon ?? {}, { settings: task.settings });
  const longestStall = watchStalls();
  const session = await InferenceSession.create(model, { executionProviders: [task.provider] });
  // onnxruntime-web's proxy takes the inputs' buffers away.
  const tensorOf = ({ type, data, dims }) =>
    new Tensor(type, task.proxy ? data.slice() : data, dims);
  const roomFor = ({ type, data, dims }) => new Tensor(type, new ARRAYS[type](data.length), dims);
  const named = (names, values, make) =>
    Object.fromEntries(names.map((name, at) => [name, make(values[at])]));
  const fetches = task.fetches ? named(session.outputNames, expected, roomFor) : {};
  const run = (given = fetches) => session.run(named(session.inputNames, inputs, tensorOf), given);
  const first = await run({});
  const [firstMs, stallMs] = [performance.now() - start, longestStall()];

  await repeat(run, task.seconds * WARM_UP_SHARE, 1);
  const steadyMs = await repeat(run, task.seconds, LEAST_RUNS);
  const errors = [first, await run()].flatMap((outputs) =>
    session.outputNames.map((name, at) => relativeError(outputs[name], expected[at])),
  );
  await session.release();
  return {
    ...(await describeDevice(task.provider, env.wasm.numThreads)),
    first_ms: firstMs,
    stall_ms: stallMs,
    steady_ms: steadyMs,
    error: Math.max(...errors),
  };
}
