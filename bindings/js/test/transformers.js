// Runs transformers.js as it is published, on the runtime that an import map gives it.

/** Gives the library. `runtime` has the map's `imports`, and for its own runtime `wasmPaths`. */
async function load({ library, models, runtime }) {
  const create = (tag, properties) => Object.assign(document.createElement(tag), properties);
  document.head.append(
    create("script", { type: "importmap", text: JSON.stringify({ imports: runtime.imports }) }),
    create("meta", { httpEquiv: "content-security-policy", content: "connect-src 'self'" }),
  );
  // With the wrong settings, it would download ONNX Runtime from a CDN and then go on without.
  addEventListener("securitypolicyviolation", ({ blockedURI }) => {
    throw new Error(`${blockedURI} was asked for`);
  });
  if (runtime.wasmPaths) {
    const { env } = await import("onnxruntime-web/webgpu");
    Object.assign(env.wasm, { wasmPaths: runtime.wasmPaths, numThreads: 1 });
  }
  const transformers = await import(library);
  Object.assign(transformers.env, {
    allowRemoteModels: false,
    allowLocalModels: true,
    localModelPath: models,
    useBrowserCache: false,
  });
  return transformers;
}

function providersOf({ model }) {
  return model.sessions.model.providers?.map(({ name }) => name) ?? null;
}

export async function embed(setting, model, options, batches) {
  const { pipeline } = await load(setting);
  const extractor = await pipeline("feature-extraction", model, options);
  const embeddings = [];
  for (const batch of batches) {
    embeddings.push(...(await extractor(batch, { pooling: "mean", normalize: true })).tolist());
  }
  const providers = providersOf(extractor);
  await extractor.dispose();
  return { embeddings, providers };
}

export async function generate(setting, model, options, prompts, count) {
  const { pipeline } = await load(setting);
  const generator = await pipeline("text-generation", model, options);
  const session = generator.model.sessions.model;
  const run = session.run.bind(session);
  const cacheLocations = new Set();
  session.run = (feeds) => {
    const past = feeds["past_key_values.0.key"];
    if (past.size > 0) {
      cacheLocations.add(past.location);
    }
    return run(feeds);
  };
  const texts = [];
  for (const prompt of prompts) {
    const settings = { max_new_tokens: count, do_sample: false, return_full_text: false };
    texts.push((await generator(prompt, settings))[0].generated_text);
  }
  await generator.dispose();
  return { texts, cacheLocations: [...cacheLocations] };
}

export async function transcribe(setting, model, options, samples) {
  const { pipeline } = await load(setting);
  const listener = await pipeline("automatic-speech-recognition", model, options);
  const settings = { language: "en", task: "transcribe", max_new_tokens: 16 };
  const { text } = await listener(Float32Array.from(samples), settings);
  const providers = providersOf(listener);
  await listener.dispose();
  return { text, providers };
}

/** The library does these with small models of its own, whichever model it runs. */
export async function operate(setting) {
  const { Tensor, interpolate_4d, matmul, rfft, slice, topk } = await load(setting);
  const wave = (...dims) => {
    const length = dims.reduce((count, size) => count * size);
    const data = Float32Array.from({ length }, (_, at) => Math.sin(at * at));
    return new Tensor("float32", data, dims);
  };
  const resize = (mode) => interpolate_4d(wave(1, 2, 5, 6), { size: [7, 4], mode });
  const [values, indices] = await topk(wave(2, 30), 4);
  const results = {
    values,
    indices,
    nearest: await resize("nearest"),
    bilinear: await resize("bilinear"),
    bicubic: await resize("bicubic"),
    matmul: await matmul(wave(3, 5), wave(5, 4)),
    rfft: await rfft(wave(2, 16), new Tensor("int64", [1n], [])),
    slice: await slice(wave(4, 6), [1], [5], [1], [2]),
  };
  const plain = ([name, { dims, data }]) => [name, { dims, data: Array.from(data, Number) }];
  return Object.fromEntries(Object.entries(results).map(plain));
}
