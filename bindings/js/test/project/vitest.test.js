import { writeFileSync } from "node:fs";

import * as ort from "tenon-onnx";
import { test } from "vitest";

import report from "./outside.cjs";

test(`it runs in ${navigator.userAgent}`, async () => {
  writeFileSync("report.json", JSON.stringify(await report(ort)));
}, 120000);
