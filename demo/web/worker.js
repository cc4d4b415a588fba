// All of the page's use of Tenon. It is in a worker, so that a run on the CPU leaves the page alive.
import { planesOf, upscalePixels } from "./pixels.js";
import { InferenceSession, Tensor } from "./tenon.bundle.js";

/** A steady time comes from the runs that fit these limits. */
const [MOST_RUNS, MOST_MS] = [200, 300];
/** A browser's clock may tick only each millisecond, so shorter runs get a mean, not a median. */
const LEAST_MEDIAN_MS = 10;
/** The bits of a float16 below 1. */
const HALVES = 0x3c00;

let upscalerFile;
let upscaler;

function downloadFailure(message) {
  return Object.assign(new Error(message), { code: "download" });
}

async function download(url) {
  const response = await fetch(url);
  if (!response.ok) {
    throw new Error(`${url}: ${response.status}`);
  }
  return response.arrayBuffer();
}

async function create(model, provider, externalData) {
  try {
    return await InferenceSession.create(model, { executionProviders: [provider], externalData });
  } catch (error) {
    // WebAssembly is everywhere, so only its module can be missing.
    const isMissing = provider === "wasm" && error.code === "unavailable";
    throw isMissing ? downloadFailure(error.message) : error;
  }
}

/** The file is kept, so that a lost device can be replaced without the network. */
async function openUpscaler(provider) {
  upscalerFile ??= await download("upscaler.onnx").catch(({ message }) => {
    throw downloadFailure(message);
  });
  return (upscaler ??= await create(upscalerFile, provider));
}

async function withModel({ provider, files: [model, ...data] }, work) {
  const externalData = data.map((file) => ({ path: file.name, data: file }));
  const [session, load] = await timed(() => create(model, provider, externalData));
  try {
    return await work(session, load);
  } finally {
    await session.release();
  }
}

async function timed(work) {
  const start = performance.now();
  return [await work(), performance.now() - start];
}

/** For a session that has run these feeds before. */
async function measure(session, feeds, signal) {
  const timeRun = async (options) => (await timed(() => session.run(feeds, options)))[1];
  let kernels;
  // Not every device can time its kernels.
  const profiled = await timeRun({ signal, onProfile: (all) => (kernels = all) }).catch(() => 0);
  // In a long run, the cost of profiling does not show.
  const times = profiled > MOST_MS ? [profiled] : [];
  const total = () => times.reduce((sum, time) => sum + time, 0);
  while (times.length < MOST_RUNS && total() < MOST_MS) {
    times.push(await timeRun({ signal }));
  }
  const median = times.sort((a, b) => a - b)[times.length >> 1];
  const steady = median < LEAST_MEDIAN_MS ? total() / times.length : median;
  return { steady, kernels, nodes: session.nodes };
}

function pictureFeeds(planes, { width, height }) {
  return { picture: new Tensor("float32", planes, [1, 3, height, width]) };
}

function madeUp({ type, dims, fill }) {
  const length = dims.reduce((count, size) => count * size, 1);
  if (type === "string") {
    return new Tensor(type, Array(length).fill("some text"), dims);
  }
  if (type === "float16") {
    const halves = new Uint16Array(length).map(() => HALVES * Math.random());
    return new Tensor(type, halves, dims);
  }
  const data = new new Tensor(type, []).data.constructor(length);
  const elements = type.startsWith("float")
    ? data.map(Math.random)
    : data.fill(type.endsWith("64") ? BigInt(fill) : fill);
  return new Tensor(type, elements, dims);
}

const TASKS = {
  async describe({ provider }) {
    return (await openUpscaler(provider)).providers[0];
  },

  async upscale({ provider, pixels, hasAlpha }, signal) {
    const session = await openUpscaler(provider);
    const times = [];
    const upscaled = await upscalePixels(pixels, hasAlpha, async (planes) => {
      const feeds = pictureFeeds(planes, pixels);
      const [outputs, milliseconds] = await timed(() => session.run(feeds, { signal }));
      times.push(milliseconds);
      return outputs.upscaled.data;
    });
    return { pixels: upscaled, milliseconds: times[0] };
  },

  async timeUpscaler({ provider, pixels }, signal) {
    return measure(await openUpscaler(provider), pictureFeeds(planesOf(pixels), pixels), signal);
  },

  inspect: (values) => withModel(values, (session) => session.inputMetadata),

  timeModel: (values, signal) =>
    withModel(values, async (session, load) => {
      const feeds = Object.fromEntries(values.inputs.map((input) => [input.name, madeUp(input)]));
      const [, first] = await timed(() => session.run(feeds, { signal }));
      return { load, first, ...(await measure(session, feeds, signal)) };
    }),
};

async function answer({ id, task, values }, signal) {
  try {
    signal.throwIfAborted();
    postMessage({ id, result: await TASKS[task](values, signal) });
  } catch (error) {
    if (error.code === "device") {
      upscaler?.release(); // its device may be lost, and a new session gets another
      upscaler = undefined;
    }
    const code = error instanceof RangeError ? "memory" : error.code;
    postMessage({ id, error: { code, message: error.message } });
  }
}

const controllers = new Map();
let queue = Promise.resolve();

/** Tasks run one at a time. A message without a task cancels the one with its id. */
onmessage = ({ data }) => {
  if (data.task) {
    const controller = new AbortController();
    controllers.set(data.id, controller);
    queue = queue.then(() => answer(data, controller.signal));
    queue.then(() => controllers.delete(data.id));
  } else {
    controllers.get(data.id)?.abort();
  }
};
