// Threads, on a page with cross-origin isolation. tests/bindings/test_web_threads.py has the models.
import { env, InferenceSession, Tensor } from "../dist/tenon.bundle.js";
import { bytesOf, checkExample, open, spy, WASM, WEBGPU } from "./common.js";
import { assert, equal, rejects, test } from "./harness/page.js";

/** It takes effect with the next page. */
export function setIsolation(isOn) {
  document.cookie = `isolated=1; path=/; max-age=${isOn ? 3600 : 0}`;
}

/** Has `change` called with what each thread's worker is about to be sent. */
function onSpawn(change) {
  const { postMessage } = Worker.prototype;
  Worker.prototype.postMessage = function (message) {
    change(message);
    postMessage.call(this, message);
  };
}

function pause() {
  return new Promise((resolve) => setTimeout(resolve, 10));
}

function threadsOf(session) {
  return Number(/(\d+) thread/.exec(session.providers.at(-1).device)[1]);
}

test("a worker runs a share of the kernels, also after the memory has grown", async (models) => {
  let stack;
  onSpawn(({ memory, stackTop }) => {
    stack = new Uint8Array(memory.buffer, stackTop - 4096, 3840); // below where it waits
  });
  env.wasm.numThreads = 2;
  const session = await open(models, "layers", WASM);
  equal([crossOriginIsolated, threadsOf(session), env.wasm.numThreads], [true, 2, 2]);
  for (const rows of [256, 20000]) {
    await session.run({ x: new Tensor("float32", new Float32Array(rows * 64), [rows, 64]) });
    stack.fill(0);
    do {
      await pause();
      await checkExample(session, models.layers);
    } while (!stack.some(Boolean));
  }
});

test("sessions share the threads, whose number is by default half the cores, up to 4", async (models) => {
  Object.defineProperty(navigator, "hardwareConcurrency", { value: 5 });
  const spawns = spy(Worker.prototype, "postMessage");
  for (let turn = 0; turn < 2; turn++) {
    const session = await open(models, "layers", WASM);
    await checkExample(session, models.layers);
    equal([threadsOf(session), spawns.length], [3, 2]);
    await session.release();
  }
});

test("a session goes on alone if no worker can be made, starts or answers", async (models) => {
  const warnings = spy(console, "warn");
  const faults = [
    () => {
      throw new Error("refused");
    },
    () => "/absent.js",
    () => "data:text/javascript,",
  ];
  globalThis.Worker = class extends Worker {
    constructor() {
      super(faults.shift()());
    }
  };
  env.wasm.numThreads = 4;
  const session = await open(models, "layers", WASM);
  do {
    await checkExample(session, models.layers);
    await pause();
  } while (warnings.length < 2);
  equal(faults, []);
  assert(/without one of its threads: refused/.test(warnings[0][0]), warnings[0][0]);
});

test("a thread that traps fails the run, and does not hang it", async (models) => {
  onSpawn((message) => (message.stackTop = 0));
  env.wasm.numThreads = 2;
  const session = await open(models, "layers", WASM);
  const runAgainAndAgain = async () => {
    for (;;) {
      await checkExample(session, models.layers);
      await pause();
    }
  };
  await rejects(runAgainAndAgain(), "unreachable");
});

test("strings and WebGPU work with shared memory, and need no worker", async (models) => {
  const spawns = spy(Worker.prototype, "postMessage");
  env.wasm.numThreads = 2;
  env.tenon.wasm = await bytesOf(new URL("../dist/tenon.wasm", import.meta.url));
  const words = new Tensor("string", ["één", ""]);
  equal((await (await open(models, "words", WASM)).run({ x: words })).y.data, words.data);
  const x = new Tensor("float32", [1, -2]);
  const session = await open(models, "negate", WEBGPU);
  equal([(await session.run({ x })).y.data, threadsOf(session), spawns.length], [[-1, 2], 2, 0]);
});

test("a module that is compiled already has one thread", async (models) => {
  env.wasm.numThreads = 2;
  env.tenon.wasm = await WebAssembly.compileStreaming(fetch("/bindings/js/dist/tenon.wasm"));
  const session = await open(models, "layers", WASM);
  await checkExample(session, models.layers);
  equal([threadsOf(session), env.wasm.numThreads], [1, 1]);
});

test("without room for shared memory there is one thread", async (models) => {
  WebAssembly.Memory = class extends WebAssembly.Memory {
    constructor(limits) {
      super({ ...limits, maximum: limits.shared ? 0 : limits.maximum });
    }
  };
  env.wasm.numThreads = 2;
  const session = await open(models, "layers", WASM);
  await checkExample(session, models.layers);
  equal(threadsOf(session), 1);
});

test("the proxy's worker has threads too", async (models) => {
  Object.assign(env.wasm, { proxy: true, numThreads: 2 });
  const session = await InferenceSession.create(`${models.folder}layers.onnx`, WASM);
  await checkExample(session, models.layers);
  equal(threadsOf(session), 2);
});
