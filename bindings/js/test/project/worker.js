import { infer } from "./infer.js";

addEventListener("message", ({ data }) => infer(data, "wasm").catch(String).then(postMessage));
