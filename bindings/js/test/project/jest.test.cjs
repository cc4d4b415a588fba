/* global test */
const { writeFileSync } = require("node:fs");

const report = require("./outside.cjs");

test(`it runs in ${navigator.userAgent}`, async () => {
  writeFileSync("report.json", JSON.stringify(await report(require("tenon-onnx"))));
}, 120000);
