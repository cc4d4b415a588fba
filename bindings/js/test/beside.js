// Runs each model in Node, and prints a line of JSON with its output `y`, or with its error.
// Usage: beside.js JOBS, as JSON. Each job has a `path`, and may have `as` and `options`.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

import { InferenceSession, Tensor } from "tenon-onnx";

const SOURCES = { path: String, url: pathToFileURL, bytes: readFileSync };

for (const { path, as = "path", options } of JSON.parse(process.argv[2])) {
  try {
    const session = await InferenceSession.create(SOURCES[as](path), options);
    const { y } = await session.run({ x: new Tensor("float32", [1, 2]) });
    console.log(JSON.stringify({ y: [...y.data] }));
    await session.release();
  } catch ({ code, message }) {
    console.log(JSON.stringify({ code, message }));
  }
}
