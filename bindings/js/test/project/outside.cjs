// What a program outside a browser checks, however it has imported the package.
const { Worker } = require("node:worker_threads");

const ROWS = 100000; // enough for the threads to share

/** Gives a function that says whether a kernel has run on a thread's stack. */
function watchThread() {
  const { postMessage } = Worker.prototype;
  let stack;
  Worker.prototype.postMessage = function (message, ...rest) {
    if (message.stackTop) {
      stack = new Uint8Array(message.memory.buffer, message.stackTop - 4096, 3840).fill(0);
    }
    postMessage.call(this, message, ...rest);
  };
  return () => stack.some(Boolean);
}

module.exports = async function report({ env, InferenceSession, Tensor }) {
  const data = Float32Array.from({ length: 3 * ROWS }, (_, at) => 1 + (at % 3));
  const infer = async (isDone) => {
    const session = await InferenceSession.create("public/model.onnx");
    let y;
    do {
      ({ y } = await session.run({ x: new Tensor("float32", data, [ROWS, 3]) }));
      await new Promise((resolve) => setTimeout(resolve, 20));
    } while (!isDone());
    await session.release();
    return y.data instanceof Float32Array && [...y.data.subarray(-2)];
  };
  env.wasm.numThreads = 2;
  const threads = await infer(watchThread());
  env.wasm.proxy = true;
  return { threads, proxy: await infer(() => true) };
};
