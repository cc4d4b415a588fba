// Fills dist/ from src/ and from the modules that `make wasm` has built.
import { execFileSync } from "node:child_process";
import { copyFileSync, cpSync, existsSync, rmSync, writeFileSync } from "node:fs";

import { build } from "esbuild";

import { compact } from "./compact.js";
import { optimised } from "./optimise.js";

const NOTICE =
  "/*! Tenon, with onnxruntime-common (c) Microsoft Corporation. Both are under the MIT licence. */";
// Under jsdom, a test runner hides these globals of Node's.
const NODE_PRELUDE = `"use strict";
const { TextDecoder, TextEncoder } = require("node:util");
const { MessageChannel } = require("node:worker_threads");
const scriptUrl = require("node:url").pathToFileURL(__filename).href;`;
const SCRIPT_PRELUDE = `${NOTICE}
var ort = ((scriptUrl) => {`;
const SCRIPT_CODA = `return ort;
})(globalThis.document?.currentScript?.src || globalThis.location?.href);`;

const library = { entryPoints: ["src/index.ts"], packages: "external" };
const standalone = { entryPoints: ["src/standalone.ts"], minify: true };
const withoutImportMeta = { "import.meta.url": "scriptUrl" };
const SCRIPTS = {
  "tenon.js": { ...library, format: "esm" },
  "tenon.cjs": {
    ...library,
    format: "cjs",
    define: withoutImportMeta,
    banner: { js: NODE_PRELUDE },
  },
  "tenon.bundle.js": { ...standalone, format: "esm", banner: { js: NOTICE } },
  "tenon.min.js": {
    ...standalone,
    format: "iife",
    globalName: "ort",
    define: withoutImportMeta,
    banner: { js: SCRIPT_PRELUDE },
    footer: { js: SCRIPT_CODA },
  },
};
const shared = { bundle: true, target: "es2022", minifySyntax: true, logLevel: "warning" };

async function importTypeScript(path) {
  const options = { ...shared, entryPoints: [path], format: "esm", write: false };
  const [{ text }] = (await build(options)).outputFiles;
  return import(`data:text/javascript,${encodeURIComponent(text)}`);
}

rmSync("dist", { recursive: true, force: true });
for (const [name, options] of Object.entries(SCRIPTS)) {
  const define = { ...options.define, IS_BUNDLE: String(name === "tenon.bundle.js") };
  await build({ ...shared, ...options, define, outfile: `dist/${name}` });
}
const { withSharing } = await importTypeScript("src/core/sharing.ts");
await Promise.all(
  ["tenon.wasm", "tenon.relaxed.wasm"].map(async (name) => {
    const module = compact(await optimised(`../../build-wasm/${name}`));
    writeFileSync(`dist/${name}`, withSharing(module, false));
  }),
);
copyFileSync("../../LICENSE", "dist/LICENSE");
if (existsSync("../../build-wasm/LICENSE.TRE")) {
  copyFileSync("../../build-wasm/LICENSE.TRE", "dist/LICENSE.TRE");
}
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc"], { stdio: "inherit" });
// TypeScript tells the kind of a module by the nearest package.json.
cpSync("dist/types", "dist/types-cjs", { recursive: true });
writeFileSync("dist/types-cjs/package.json", '{ "type": "commonjs" }\n');
