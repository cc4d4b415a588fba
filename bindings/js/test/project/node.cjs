const report = require("./outside.cjs");

report(require("tenon-onnx")).then((values) => console.log(JSON.stringify(values)));
