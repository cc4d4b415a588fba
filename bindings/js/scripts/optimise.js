// Makes a module smaller with Binaryen's wasm-opt. That is slow, so the result is kept beside it.
import { execFile } from "node:child_process";
import { readFileSync, renameSync, statSync } from "node:fs";
import { promisify } from "node:util";

const WASM_OPT = "node_modules/binaryen/bin/wasm-opt";
/** Those that the compiler uses. It adds relaxed SIMD to no module that lacks it. */
const FEATURES = [
  ...["simd", "relaxed-simd", "threads", "bulk-memory", "sign-ext"],
  ...["nontrapping-float-to-int", "mutable-globals", "call-indirect-overlong"],
];
/** The lowest addresses are the far end of the stack. */
const FLAGS = ["-Oz", "--low-memory-unused", ...FEATURES.map((name) => `--enable-${name}`)];

export async function optimised(path) {
  const [result, unfinished] = [`${path}.small`, `${path}.part`];
  if (!(statSync(result, { throwIfNoEntry: false })?.mtimeMs > statSync(path).mtimeMs)) {
    await promisify(execFile)(process.execPath, [WASM_OPT, ...FLAGS, path, "-o", unfinished]);
    renameSync(unfinished, result);
  }
  return readFileSync(result);
}
