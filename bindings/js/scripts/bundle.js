// Fills dist/ from src/ and from the module that `make wasm` has built.
import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, rmSync } from "node:fs";

import { build } from "esbuild";

const shared = {
  entryPoints: ["src/index.ts"],
  bundle: true,
  format: "esm",
  target: "es2022",
  logLevel: "warning",
};
const notice =
  "/*! Tenon, with onnxruntime-common (c) Microsoft Corporation. Both are under the MIT licence. */";

rmSync("dist", { recursive: true, force: true });
await build({ ...shared, packages: "external", outfile: "dist/tenon.js" });
await build({ ...shared, minify: true, banner: { js: notice }, outfile: "dist/tenon.bundle.js" });
copyFileSync("../../build-wasm/tenon.wasm", "dist/tenon.wasm");
copyFileSync("../../LICENSE", "dist/LICENSE");
if (existsSync("../../build-wasm/LICENSE.TRE")) {
  copyFileSync("../../build-wasm/LICENSE.TRE", "dist/LICENSE.TRE");
}
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc"], { stdio: "inherit" });
