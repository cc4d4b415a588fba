// Runs one test of a page's in Node, on the npm package webgpu.
// Usage: dawn.js FOLDER_WITH_THE_PACKAGE THREADS SCRIPT NAME COUNT FIXTURE
import { createRequire } from "node:module";
import { join } from "node:path";

import { env } from "../dist/tenon.bundle.js";
import { runTest } from "./harness/page.js";

const [dawn, threads, script, name, count, fixture] = process.argv.slice(2);
const gpu = createRequire(join(dawn, "any.js"))("webgpu").create([]);
Object.defineProperty(globalThis, "navigator", { value: { gpu } });
env.wasm.numThreads = Number(threads);
await runTest(new URL(script, import.meta.url), name, Number(count), JSON.parse(fixture));
process.exit(); // Dawn keeps the process alive
