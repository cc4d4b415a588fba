import * as ort from "tenon-onnx";

import report from "./outside.cjs";

console.log(JSON.stringify(await report(ort)));
