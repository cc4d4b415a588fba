// What stays in the module's memory, in its table of objects, and on the GPU.
import { InferenceSession, Tensor } from "../dist/tenon.bundle.js";
import {
  bufferOf,
  checkExample,
  checkNegates,
  feedsOf,
  floats,
  ON_GPU,
  onDevice,
  open,
  ownDevice,
  spy,
  WASM,
  WEBGPU,
} from "./common.js";
import { assert, equal, rejects, test } from "./harness/page.js";

/** Gets the module's exports once it starts, and the highest place in the table that it gave back. */
function watchModule() {
  const seen = { exports: undefined, highestHandle: 0 };
  const { instantiate } = WebAssembly;
  WebAssembly.instantiate = async (module, imports) => {
    const release = (id) => {
      seen.highestHandle = Math.max(seen.highestHandle, id);
      imports.gpu.release(id);
    };
    const instance = await instantiate(module, { ...imports, gpu: { ...imports.gpu, release } });
    seen.exports = instance.exports;
    return instance;
  };
  return seen;
}

/** How many of the smallest blocks the heap has room for. Counting them makes it grow by a step. */
function freeBlocks({ memory, js_allocate, js_free }) {
  const size = memory.buffer.byteLength;
  const blocks = [];
  while (memory.buffer.byteLength === size) {
    blocks.push(js_allocate(1));
  }
  blocks.forEach((block) => js_free(block));
  return blocks.length;
}

/** Asserts that cycles leave the heap as they found it, and that a leak would have been seen. */
async function checkNoLeak(seen, count, cycle) {
  const gain = async (work) => {
    const before = freeBlocks(seen.exports);
    const size = seen.exports.memory.buffer.byteLength;
    for (let turn = 0; turn < count; turn++) {
      await work();
    }
    equal(seen.exports.memory.buffer.byteLength, size);
    return freeBlocks(seen.exports) - before;
  };
  await cycle();
  await cycle();
  const step = await gain(() => {});
  const leaked = step - (await gain(cycle));
  assert(leaked < count / 2, `${count} cycles took ${leaked} blocks`);
  const planted = step - (await gain(() => seen.exports.js_allocate(1)));
  assert(planted >= count / 2, "a leak is not seen");
}

export async function heapAfterTables(folder, tables) {
  const seen = watchModule();
  const externalData = tables.files.map((path) => ({ path, data: folder + path }));
  const session = await InferenceSession.create(folder + tables.model, { ...WEBGPU, externalData });
  await checkExample(session, tables);
  assert(session.providers[0].deviceBytes >= tables.bytes, "the weights are not on the GPU");
  await session.release();
  return seen.exports.memory.buffer.byteLength;
}

test("external data passes through the heap a weight at a time", async ({ folder, outside }) => {
  const bytes = await heapAfterTables(folder, outside);
  assert(bytes < outside.bytes / 3, `the heap has ${bytes} bytes`);
});

test("weights inside the model do so too", async ({ folder, inside }) => {
  const bytes = await heapAfterTables(folder, inside);
  assert(bytes < inside.bytes / 3, `the heap has ${bytes} bytes`);
});

test("wasm holds one copy of the weights", async (models) => {
  const seen = watchModule();
  await checkExample(await open(models, "inside", WASM), models.inside);
  const bytes = seen.exports.memory.buffer.byteLength;
  assert(bytes < 1.5 * models.inside.bytes, `the heap has ${bytes} bytes`);
});

test("sessions on wasm leak no memory, even if they fail", async (models) => {
  const seen = watchModule();
  const model = await (await fetch(`${models.folder}dense.onnx`)).arrayBuffer();
  await checkNoLeak(seen, 200, async () => {
    const session = await InferenceSession.create(model, WASM);
    await session.run(feedsOf(models.dense), { onProfile() {} });
    await rejects(session.run({ x: floats(1) }), "shape");
    await session.release();
    await rejects(InferenceSession.create(model, 0, 100, WASM), /./);
  });
});

test("sessions on WebGPU leak no memory, handles or buffers", async (models) => {
  const [seen, device, alive] = [watchModule(), await ownDevice(), new Set()];
  const input = Tensor.fromGpuBuffer(bufferOf(device, [1, 2, 3]), {
    dataType: "float32",
    dims: [3],
  });
  device.createBuffer = (descriptor) => {
    const buffer = GPUDevice.prototype.createBuffer.call(device, descriptor);
    alive.add(buffer);
    buffer.destroy = () => alive.delete(buffer) && GPUBuffer.prototype.destroy.call(buffer);
    return buffer;
  };
  const keeper = await open(models, "negate", onDevice(device));
  const highest = [];
  await checkNoLeak(seen, 40, async () => {
    const session = await open(models, "negate", onDevice(device, ON_GPU));
    await checkNegates(session);
    (await session.run({ x: input })).y.dispose();
    await rejects(session.run({ x: input }, { y: floats(1) }), '"y"');
    await session.release();
    highest.push(seen.highestHandle);
  });
  equal(highest.at(-1), highest[2]);
  await keeper.release();
  equal(alive.size, 0);
});

test("a forgotten output is freed when it is collected", async (models) => {
  const device = await ownDevice();
  const session = await open(models, "negate", onDevice(device, ON_GPU));
  const buffers = spy(device, "createBuffer");
  const forget = async () => {
    await Promise.all([1, 2, 3, 4, 5, 6, 7, 8].map((x) => session.run({ x: floats(x) })));
    return buffers.length;
  };
  const before = await forget();
  await globalThis.gc({ type: "major", execution: "async" });
  await new Promise((resolve) => setTimeout(resolve));
  const made = (await forget()) - before;
  assert(made < 4, `8 more outputs took ${made} more buffers`);
});
