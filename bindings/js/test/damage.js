// For test_web_outline.py: runs models, maybe damaged, that have no input and the output `y`.
import { InferenceSession } from "../dist/tenon.bundle.js";
import { WASM } from "./common.js";

async function outcomeOf(url) {
  let session;
  try {
    session = await InferenceSession.create(url, WASM);
    const { data } = (await session.run({})).y;
    return Array.from(data.subarray(-4), Number);
  } catch (error) {
    return `${error.name}: ${error.message}`;
  } finally {
    await session?.release();
  }
}

/** The last elements of each model's output, or the error. */
export async function outcomes(urls) {
  const results = [];
  for (const url of urls) {
    results.push(await outcomeOf(url));
  }
  return results;
}
