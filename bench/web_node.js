// One round of web.py with --node: times one program on one model in this process, and prints JSON.
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { measure } from "./web_page.js";

// These offer the matrix units and float16. Bounds checks stay on, as in a browser.
const TOGGLES = "enable-dawn-features=allow_unsafe_apis,vulkan_enable_f16_on_nvidia";

const task = JSON.parse(process.argv[2]);
if (task.provider === "webgpu") {
  const { create, globals } = createRequire(join(task.dawn, "any.js"))("webgpu");
  Object.assign(globalThis, globals);
  Object.defineProperty(globalThis, "navigator", { value: { gpu: create([TOGGLES]) } });
}
const places = {
  program: pathToFileURL(task.program).href,
  model: join(task.model, "model.onnx"),
  tensors: `${task.tensors}/`,
};
const read = async (path) => new Uint8Array(await readFile(path)).buffer;
const result = await measure({ ...task, ...places }, read).then(
  (figures) => ({ ...figures, device: `${figures.device}, in Node ${process.versions.node}` }),
  (error) => ({ failure: error.message.split("\n")[0] }),
);
// Dawn would keep the process alive.
process.stdout.write(JSON.stringify({ ...result, downloads: [] }), () => process.exit());
