// Images and textures as inputs, and textures as outputs.
import { env, Tensor } from "../dist/tenon.bundle.js";
import { open, readBack, spy, WASM, WEBGPU } from "./common.js";
import { assert, close, equal, rejects, test, testEach } from "./harness/page.js";

const [WIDTH, HEIGHT] = [4, 2];
const COUNT = WIDTH * HEIGHT;
const PIXELS = Array.from({ length: COUNT }, (_, at) => [10 + 30 * at, 200 - 7 * at, at ** 2, 255]);
/** The least stride of rows in a copy from a texture. */
const ROW_BYTES = 256;

function plane(channel, pixels = PIXELS) {
  return pixels.map((pixel) => pixel[channel] / 255);
}

const RGB = [0, 1, 2].flatMap((channel) => plane(channel));

function imageData() {
  return new ImageData(Uint8ClampedArray.from(PIXELS.flat()), WIDTH, HEIGHT);
}

function painted(canvas) {
  Object.assign(canvas, { width: WIDTH, height: HEIGHT });
  canvas.getContext("2d").putImageData(imageData(), 0, 0);
  return canvas;
}

async function everySource() {
  const canvas = painted(document.createElement("canvas"));
  const image = Object.assign(new Image(), { src: canvas.toDataURL() });
  await image.decode();
  const form = { format: "RGBA", codedWidth: WIDTH, codedHeight: HEIGHT, timestamp: 0 };
  const frame = new VideoFrame(imageData().data, form);
  const bitmap = await createImageBitmap(imageData());
  return [imageData(), canvas, painted(new OffscreenCanvas(1, 1)), image, bitmap, frame];
}

function textureOf(usage, format = "rgba8unorm") {
  return env.webgpu.device.createTexture({ size: [WIDTH, HEIGHT], format, usage });
}

function writeTexture(texture, bytes = imageData().data) {
  const layout = { bytesPerRow: 4 * WIDTH };
  env.webgpu.device.queue.writeTexture({ texture }, bytes, layout, [WIDTH, HEIGHT]);
}

async function readTexture(texture) {
  const copy = (commands, buffer) =>
    commands.copyTextureToBuffer({ texture }, { buffer, bytesPerRow: ROW_BYTES }, [WIDTH, HEIGHT]);
  const bytes = new Uint8Array(await readBack(env.webgpu.device, HEIGHT * ROW_BYTES, copy));
  return [...bytes.filter((_, at) => at % ROW_BYTES < 4 * WIDTH)];
}

function inNextFrame(work) {
  return new Promise((resolve) => requestAnimationFrame(() => resolve(work())));
}

async function elementsOf(session, source, options) {
  return (await session.run({ x: Tensor.fromImageSource(source, options) })).y.data;
}

testEach("an image, a canvas, ImageData and a video frame are inputs", async (models, options) => {
  const session = await open(models, "image", options);
  for (const source of await everySource()) {
    const { y } = await session.run({ x: Tensor.fromImageSource(source) });
    equal(y.dims, [1, 3, HEIGHT, WIDTH]);
    close(y.data, RGB);
  }
});

/** Plays a canvas that keeps drawing. `show` gives it new pixels, and waits until they have come. */
async function playingVideo() {
  const canvas = Object.assign(document.createElement("canvas"), { width: 32, height: 16 });
  const context = canvas.getContext("2d");
  const video = document.body.appendChild(document.createElement("video"));
  let halves = ["black", "black"];
  setInterval(() => {
    halves.forEach((colour, at) => {
      context.fillStyle = colour;
      context.fillRect(0, 8 * at, 32, 8);
    });
  }, 20);
  await Object.assign(video, { muted: true, srcObject: canvas.captureStream() }).play();
  const seen = new OffscreenCanvas(1, 1).getContext("2d");
  async function show(top, bottom) {
    halves = [top, bottom].map((levels) => `rgb(${levels})`);
    do {
      await inNextFrame(() => seen.drawImage(video, 0, 0));
    } while (Math.abs(seen.getImageData(0, 0, 1, 1).data[0] - top[0]) > 8);
  }
  return { video, show };
}

testEach("each run takes the frame that a playing video shows", async (models, options) => {
  const session = await open(models, "image", options);
  const { video, show } = await playingVideo();
  const x = Tensor.fromImageSource(video, { dims: [1, 3, 2, 1], filter: "nearest", scale: 255 });
  equal(Tensor.fromImageSource(video).dims, [1, 3, 16, 32]);
  for (const red of [60, 140, 220]) {
    const [top, bottom] = [
      [red, 90, 30],
      [20, 255 - red, 200],
    ];
    await show(top, bottom);
    const expected = top.flatMap((level, channel) => [level, bottom[channel]]);
    close((await session.run({ x })).y.data, expected, { absolute: 3 }); // a video may be YUV
  }
  assert(!video.paused);
  await rejects(elementsOf(session, document.createElement("video")), "not loaded");
});

testEach("translucent ImageData keeps its colours", async (models, options) => {
  const session = await open(models, "bytes", options);
  const bytes = [200, 100, 50, 0, 201, 99, 51, 3];
  const source = new ImageData(Uint8ClampedArray.from(bytes), 2);
  const how = { dataType: "uint8", channels: "rgba", channelsLast: true, scale: 255 };
  equal(await elementsOf(session, source, how), bytes);
});

test("on WebGPU no image is read back", async (models) => {
  const session = await open(models, "image", { ...WEBGPU, preferredOutputLocation: "gpu-buffer" });
  const sources = await everySource();
  const reads = [
    spy(CanvasRenderingContext2D.prototype, "getImageData"),
    spy(OffscreenCanvasRenderingContext2D.prototype, "getImageData"),
    spy(VideoFrame.prototype, "copyTo"),
    spy(GPUBuffer.prototype, "mapAsync"),
  ];
  const runs = sources.map((source) => session.run({ x: Tensor.fromImageSource(source) }));
  const outputs = await Promise.all(runs);
  equal(reads.flat(), []);
  for (const { y } of outputs) {
    close(await y.getData(), RGB);
  }
});

testEach("options order, normalise, crop and resize the channels", async (models, options) => {
  const session = await open(models, "image", options);
  const elements = (how) => elementsOf(session, imageData(), how);
  const normalised = { channels: "bgr", channelsLast: true, mean: [-1, -2, -3], scale: 2 };
  const expected = PIXELS.flatMap(([r, g, b]) => [b, g, r].map((v, at) => (v / 255 + at + 1) * 2));
  close(await elements(normalised), expected);
  const grey = PIXELS.map(([r, g, b]) => (0.299 * r + 0.587 * g + 0.114 * b) / 255);
  close(await elements({ channels: "y" }), grey);
  const area = { x: 1, y: 1, width: 2, height: 1 };
  close(await elements({ channels: "g", area }), plane(1).slice(5, 7));
  const twice = [5, 5, 6, 6].map((at) => plane(1)[at]);
  close(await elements({ channels: "g", area, dims: [1, 1, 1, 4], filter: "nearest" }), twice);
  // The means of two by two pixels are whole numbers in red, so a canvas rounds nothing.
  close(await elements({ channels: "r", dims: [1, 1, 1, 2] }), [85 / 255, 145 / 255]);
});

testEach("an image is flipped and letterboxed, and boxes map back", async (models, options) => {
  const session = await open(models, "image", options);
  const how = { channels: "g", dims: [1, 1, 5, 4], fill: 0.5, flipX: true };
  const [top, bottom] = [plane(1).slice(0, 4).reverse(), plane(1).slice(4).reverse()];
  const bar = Array(4).fill(0.5);
  const x = Tensor.fromImageSource(imageData(), { ...how, fit: "letterbox" });
  close((await session.run({ x })).y.data, [bar, top, bottom, bar, bar].flat());
  const corner = { ...how, fit: "letterbox-top-left", flipY: true };
  close(await elementsOf(session, imageData(), corner), [bottom, top, bar, bar, bar].flat());
  equal(
    Tensor.mapBoxes(x, [0, 0, 1, 2, 0.25, 1, 2.5, 9, 4, 7], 5),
    [3, 0, 4, 1, 0.25, 0, 1.5, 3, 2, 7],
  );
  await rejects((async () => Tensor.mapBoxes(x, [1, 2, 3]))(), "not boxes");
});

testEach("an image may be bytes", async (models, options) => {
  const session = await open(models, "bytes", options);
  const how = { dataType: "uint8", channels: "rgba", channelsLast: true, scale: 255 };
  equal(await elementsOf(session, imageData(), how), PIXELS.flat());
});

testEach("each run takes the canvas as it was at the call", async (models, options) => {
  const session = await open(models, "image", options);
  const canvas = painted(new OffscreenCanvas(1, 1));
  const [x, context] = [Tensor.fromImageSource(canvas), canvas.getContext("2d")];
  const reds = [10, 60, 110, 160, 210, 255];
  const runs = reds.map((red) => {
    context.fillStyle = `rgb(${red} 0 0)`;
    context.fillRect(0, 0, WIDTH, HEIGHT);
    return session.run({ x });
  });
  close(
    (await Promise.all(runs)).map(({ y }) => y.data[0] * 255),
    reds,
  );
});

testEach("an image that does not fit is refused", async (models, options) => {
  const session = await open(models, "image", options);
  const elements = (how) => elementsOf(session, imageData(), how);
  await rejects(elements({ area: { x: 3, y: 0, width: 2, height: 1 } }), /outside|does not lie/);
  await rejects(elements({ area: { x: -1, y: 0, width: 2, height: 1 } }), "area");
  await rejects(elements({ area: { x: 0.5, y: 0, width: 2, height: 1 } }), "area");
  await rejects(elements({ channels: "rx" }), "channels");
  await rejects(elements({ dims: [2, 3, 2, 4] }), /\[2,3,2,4\]/);
  await rejects(elements({ dataType: "int32" }), "float32, float16 or uint8");
  await rejects(elements({ filter: "best" }), "the filter must be");
  await rejects(elements({ mean: [0.5] }), "mean must be a finite number, or 3");
  await rejects(
    elements({ channels: "y", scale: [1, 2, 3] }),
    "scale must be a finite number, or 1",
  );
  await rejects(elements({ mean: NaN }), "mean must be a finite number");
  await rejects(elements({ scale: [1, 0, 1] }), "scale must not be 0");
  await rejects(elementsOf(session, new Image()), "not loaded");
  await rejects(elementsOf(session, "picture.png"), "must be an image");
  const x = Tensor.fromImageSource(imageData());
  await rejects(session.run({ x }, { y: x }), "use a texture");
  close(await elements(), RGB);
});

test("a texture is an input, in either order of channels", async (models) => {
  const session = await open(models, "image", WEBGPU);
  const usage = GPUTextureUsage.TEXTURE_BINDING | GPUTextureUsage.COPY_DST;
  for (const [format, channels] of [
    ["rgba8unorm", "rgb"],
    ["bgra8unorm", "bgr"],
  ]) {
    const texture = textureOf(usage, format);
    writeTexture(texture);
    close((await session.run({ x: Tensor.fromGpuTexture(texture, { channels }) })).y.data, RGB);
  }
});

test("a texture is an output, by whichever usage it has", async (models) => {
  const session = await open(models, "image", WEBGPU);
  const x = new Tensor("float32", RGB, [1, 3, HEIGHT, WIDTH]);
  for (const usage of ["STORAGE_BINDING", "RENDER_ATTACHMENT", "COPY_DST"]) {
    const texture = textureOf(GPUTextureUsage[usage] | GPUTextureUsage.COPY_SRC);
    const y = Tensor.fromGpuTexture(texture);
    assert((await session.run({ x }, { y })).y === y);
    equal(await readTexture(texture), PIXELS.flat());
  }
});

test("one texture is input and output, and keeps its alpha", async (models) => {
  const session = await open(models, "dimmer", WEBGPU);
  const { TEXTURE_BINDING, RENDER_ATTACHMENT, COPY_DST, COPY_SRC } = GPUTextureUsage;
  const texture = textureOf(TEXTURE_BINDING | RENDER_ATTACHMENT | COPY_DST | COPY_SRC);
  const levels = Array.from({ length: 4 * COUNT }, (_, at) => 8 * at);
  writeTexture(texture, Uint8Array.from(levels));
  const both = Tensor.fromGpuTexture(texture, { keepAlpha: true });
  await session.run({ x: both }, { y: both });
  equal(
    await readTexture(texture),
    levels.map((level, at) => (at % 4 === 3 ? level : level / 2)),
  );
});

test("a depth texture's layers are a batch", async (models) => {
  const session = await open(models, "image", WEBGPU);
  const { device } = env.webgpu;
  const usage = GPUTextureUsage.TEXTURE_BINDING | GPUTextureUsage.RENDER_ATTACHMENT;
  const texture = device.createTexture({ size: [1, 1, 3], format: "depth24plus", usage });
  const commands = device.createCommandEncoder();
  [0.25, 0.5, 0.75].forEach((depthClearValue, baseArrayLayer) => {
    const view = texture.createView({ dimension: "2d", baseArrayLayer, arrayLayerCount: 1 });
    const depthStencilAttachment = {
      view,
      depthClearValue,
      depthLoadOp: "clear",
      depthStoreOp: "store",
    };
    commands.beginRenderPass({ colorAttachments: [], depthStencilAttachment }).end();
  });
  device.queue.submit([commands.finish()]);
  const x = Tensor.fromGpuTexture(texture, { layer: 1, dims: [2, 1, 1, 1] });
  close((await session.run({ x })).y.data, [0.5, 0.75]);
});

// The 75% yellow of colour bars: Y, Cb and Cr in BT.709's limited range, in 10 bits.
const YELLOW = [674, 176, 543];

test("video's planes are an output and an input", async (models) => {
  const session = await open(models, "image", WEBGPU);
  const usage = GPUTextureUsage.TEXTURE_BINDING | GPUTextureUsage.RENDER_ATTACHMENT;
  const chroma = env.webgpu.device.createTexture({ size: [2, 1], format: "rg16uint", usage });
  const luma = textureOf(usage, "r16uint");
  const rgb = [0.75, 0.75, 0].flatMap((level) => Array(COUNT).fill(level));
  const frame = Tensor.fromGpuTexture(luma, { chroma });
  await session.run({ x: new Tensor("float32", rgb, [1, 3, HEIGHT, WIDTH]) }, { y: frame });
  const read = async (x) => (await session.run({ x })).y.data;
  const codes = (texture, channels) =>
    read(Tensor.fromGpuTexture(texture, { channels, scale: 1 / 64 }));
  equal(await codes(luma, "r"), Array(COUNT).fill(YELLOW[0]));
  equal(await codes(chroma, "rg"), [YELLOW[1], YELLOW[1], YELLOW[2], YELLOW[2]]);
  close(await read(frame), rgb, { absolute: 2 / 876 });
});

test("a video frame is imported with no copy where the browser can", async (models) => {
  const session = await open(models, "image", WEBGPU);
  const form = { format: "NV12", codedWidth: WIDTH, codedHeight: HEIGHT, timestamp: 0 };
  const colorSpace = {
    matrix: "bt709",
    primaries: "bt709",
    transfer: "iec61966-2-1",
    fullRange: false,
  };
  const runOn = (luma) => {
    const planes = Uint8Array.from([...luma, 128, 128, 128, 128]);
    const frame = new VideoFrame(planes, { ...form, colorSpace });
    const run = session.run({ x: Tensor.fromImageSource(frame, { channels: "g", scale: 219 }) });
    frame.close();
    return run;
  };
  await runOn(Array(COUNT).fill(16));
  const imports = spy(GPUDevice.prototype, "importExternalTexture");
  const copies = spy(GPUQueue.prototype, "copyExternalImageToTexture", "writeTexture");
  const made = spy(GPUDevice.prototype, "createTexture", "createShaderModule");
  for (const step of [10, 25]) {
    const levels = Array.from({ length: COUNT }, (_, at) => step * at);
    close((await runOn(levels.map((level) => 16 + level))).y.data, levels, { absolute: 1 });
  }
  equal(made, []);
  if (!navigator.userAgent.includes("Firefox")) {
    equal([imports.length, copies.length], [2, 0]);
  }
});

function canvasContext(usage, format = "rgba8unorm") {
  const canvas = document.body.appendChild(document.createElement("canvas"));
  // Firefox's software compositor crashes on a canvas of this format, whatever has drawn on it.
  canvas.hidden = format === "rgba8unorm" && navigator.userAgent.includes("Firefox");
  const context = Object.assign(canvas, { width: WIDTH, height: HEIGHT }).getContext("webgpu");
  context.configure({ device: env.webgpu.device, format, usage });
  return context;
}

/** What the canvas shows once its frame has ended. */
async function shownBy({ canvas }) {
  await inNextFrame(() => undefined);
  await inNextFrame(() => undefined);
  const bitmap = await createImageBitmap(await (await fetch(canvas.toDataURL())).blob());
  const context = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  context.drawImage(bitmap, 0, 0);
  return context.getImageData(0, 0, canvas.width, canvas.height).data;
}

/** However fast this machine is, a kernel that compiles in the background outlasts a frame. */
function slowDownCompiling() {
  for (const name of ["createComputePipelineAsync", "createRenderPipelineAsync"]) {
    const compile = GPUDevice.prototype[name];
    GPUDevice.prototype[name] = async function (descriptor) {
      const pipeline = await compile.call(this, descriptor);
      await inNextFrame(() => undefined);
      return inNextFrame(() => pipeline);
    };
  }
}

async function checkFirstFrames(session, x, usage) {
  const context = canvasContext(GPUTextureUsage[usage]);
  for (let frame = 0; frame < 2; frame++) {
    await inNextFrame(() =>
      session.run({ x }, { y: Tensor.fromGpuTexture(context.getCurrentTexture()) }),
    );
    equal(await shownBy(context), PIXELS.flat());
  }
}

test("the texture of a canvas is an output from the first run on", async (models) => {
  slowDownCompiling();
  const session = await open(models, "image", WEBGPU);
  for (const usage of ["RENDER_ATTACHMENT", "STORAGE_BINDING", "COPY_DST"]) {
    await checkFirstFrames(session, Tensor.fromImageSource(imageData()), usage);
  }
});

test("the texture of a canvas is an output while create's kernels compile", async (models) => {
  slowDownCompiling();
  const session = await open(models, "dimmer", WEBGPU);
  const bright = RGB.map((value) => 2 * value);
  const x = new Tensor("float32", bright, [1, 3, HEIGHT, WIDTH]);
  await checkFirstFrames(session, x, "RENDER_ATTACHMENT");
});

test("the texture of a canvas is an input of a first run", async (models) => {
  slowDownCompiling();
  const session = await open(models, "image", WEBGPU);
  const context = canvasContext(GPUTextureUsage.TEXTURE_BINDING | GPUTextureUsage.COPY_DST);
  const { y } = await inNextFrame(() => {
    const texture = context.getCurrentTexture();
    writeTexture(texture);
    return session.run({ x: Tensor.fromGpuTexture(texture) });
  });
  close(y.data, RGB);
});

test("a canvas is an output of runs that read back midway or wait their turn", async (models) => {
  slowDownCompiling();
  const session = await open(models, "detour", { executionProviders: ["webgpu"] });
  const x = Tensor.fromImageSource(imageData());
  const black = new Tensor("float32", new Float32Array(RGB.length), [1, 3, HEIGHT, WIDTH]);
  for (const usage of ["RENDER_ATTACHMENT", "COPY_DST"]) {
    const context = canvasContext(GPUTextureUsage[usage] | GPUTextureUsage.STORAGE_BINDING);
    const y = Tensor.fromGpuCanvas(context);
    await Promise.all([x, x, x, x].map((each) => session.run({ x: each }, { y })));
    equal(await shownBy(context), PIXELS.flat());
    await session.run({ x: black }, { y });
    equal((await shownBy(context)).slice(0, 4), [0, 0, 0, 255]);
    context.canvas.width *= 2;
    await session.run({ x }, { y });
    equal((await shownBy(context)).slice(-4), PIXELS.at(-1));
  }
  assert(session.nodes.some(({ place }) => place === "wasm"));
});

test("a canvas of the preferred format shows an output", async (models) => {
  const session = await open(models, "image", WEBGPU);
  const format = navigator.gpu.getPreferredCanvasFormat();
  const context = canvasContext(GPUTextureUsage.RENDER_ATTACHMENT, format);
  await session.run(
    { x: Tensor.fromImageSource(imageData()) },
    { y: Tensor.fromGpuCanvas(context) },
  );
  equal(await shownBy(context), PIXELS.flat());
});

test("a canvas that does not fit is refused", async (models) => {
  const session = await open(models, "image", WEBGPU);
  const x = Tensor.fromImageSource(imageData());
  const draw = async (context) => session.run({ x }, { y: Tensor.fromGpuCanvas(context) });
  await rejects(draw(new OffscreenCanvas(WIDTH, HEIGHT).getContext("2d")), "getContext");
  await rejects(draw(new OffscreenCanvas(WIDTH, HEIGHT).getContext("webgpu")), "configure");
  await rejects(draw(canvasContext(GPUTextureUsage.STORAGE_BINDING)), "RENDER_ATTACHMENT");
  const context = canvasContext(GPUTextureUsage.RENDER_ATTACHMENT);
  await rejects(session.run({ x: Tensor.fromGpuCanvas(context) }), "use fromImageSource");
});

test("a texture that does not fit is refused", async (models) => {
  const session = await open(models, "image", WEBGPU);
  const run = async (texture, how) => session.run({ x: Tensor.fromGpuTexture(texture, how) });
  const { TEXTURE_BINDING, COPY_DST } = GPUTextureUsage;
  await rejects(run(textureOf(TEXTURE_BINDING, "rg8sint")), "format must be one of");
  await rejects(run(textureOf(TEXTURE_BINDING), { mipLevel: 1 }), "no mip level 1");
  await rejects(run(textureOf(TEXTURE_BINDING), { matrix: "ntsc" }), "the matrix must be");
  await rejects(run(textureOf(COPY_DST)), /TextureBinding|TEXTURE_BINDING/);
  const x = Tensor.fromGpuTexture(textureOf(TEXTURE_BINDING));
  await rejects((await open(models, "image", WASM)).run({ x }), "lies in a texture");
});
