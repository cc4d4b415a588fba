// Runs a model on plain data, for tests/bindings/test_web_classical.py to judge.
import { InferenceSession } from "../dist/tenon.bundle.js";
import { feedsOf } from "./common.js";

/** JSON has no bigints. */
function plain(element) {
  return typeof element === "bigint" ? { bigint: String(element) } : element;
}

function describe(value) {
  if (Array.isArray(value)) {
    return value.map((map) => Array.from(map, (entry) => entry.map(plain)));
  }
  return { type: value.type, dims: value.dims, data: Array.from(value.data, plain) };
}

/** A null among the inputs' elements is a missing value. */
export async function predict(url, inputs, options) {
  for (const input of Object.values(inputs)) {
    input.data = input.data.map((element) => element ?? NaN);
  }
  const session = await InferenceSession.create(url, options);
  const outputs = await session.run(feedsOf({ inputs }));
  const places = [...new Set(session.nodes.map(({ place }) => place))];
  await session.release();
  return { outputs: Object.values(outputs).map(describe), places };
}
