// Runs the data sets of ONNX test directories in a page. browser_cases.py judges the outputs.
import { InferenceSession } from "../../dist/tenon.bundle.js";

let keeper;

function bytesOf(base64) {
  return Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));
}

function decode(value) {
  if (value === null || Array.isArray(value)) {
    return value?.map(decode) ?? null;
  }
  return value.type === "string" ? value : { ...value, data: bytesOf(value.data) };
}

function encode(value) {
  if (value === null || Array.isArray(value)) {
    return value?.map(encode) ?? null;
  }
  const { type, dims, data } = value;
  if (type === "string") {
    return { type, dims, data };
  }
  const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  const text = Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
  return { type, dims, data: btoa(text) };
}

async function runFolder({ model, externalData, inputNames, dataSets }, options) {
  const result = { outputs: [], refusal: null, nodes: [] };
  let session;
  try {
    session = await InferenceSession.create(model.url ?? bytesOf(model.bytes), {
      externalData,
      ...options,
    });
    for (const inputs of dataSets) {
      const feeds = inputNames.map((name, at) => [name, decode(inputs[at])]);
      const outputs = await session.run(Object.fromEntries(feeds));
      result.outputs.push(session.outputNames.map((name) => encode(outputs[name])));
    }
    result.nodes = session.nodes;
  } catch (error) {
    result.refusal = { name: error.name, message: error.message };
  }
  await session?.release();
  return result;
}

/** The session of `keeperModel` holds the devices open, and with them the compiled kernels. */
export async function runFolders(folders, options, keeperModel) {
  keeper ??= await InferenceSession.create(Uint8Array.from(keeperModel), options);
  const results = [];
  for (const folder of folders) {
    results.push(await runFolder(folder, options));
  }
  return results;
}
