// A program on onnxruntime-node. It prints what it finds, for test_ort_clients.py.
const { readFileSync } = require("node:fs");
const { InferenceSession, Tensor } = require("onnxruntime-node");

function ramp(...dims) {
  const length = dims.reduce((a, b) => a * b);
  const data = Float32Array.from({ length }, (_, index) => (index % 17) / 8 - 1);
  return new Tensor("float32", data, dims);
}

function print(tensor) {
  console.log(tensor.type, ...tensor.dims, ...tensor.data);
}

async function main() {
  const options = { enableProfiling: true, profileFilePrefix: "profile" };
  const session = await InferenceSession.create("net.onnx", { executionProviders: ["cpu"], ...options });
  console.log(JSON.stringify([session.inputMetadata, session.outputMetadata]));
  const { chances, label } = await session.run({ image: ramp(2, 3, 8, 8) });
  print(chances);
  print(label);
  const given = await session.run({ image: ramp(1, 3, 8, 8) }, { chances: ramp(1, 5) });
  print(given.chances);
  await session.run({ image: ramp(2, 3) }).catch((error) => console.log(error.name));
  session.endProfiling();
  await session.release();

  const values = await InferenceSession.create(readFileSync("values.onnx"));
  const words = new Tensor("string", ["oak", "ash", "björk"]);
  print((await values.run({ words, scores: ramp(2, 3) }, ["picked"])).picked);
}

main();
