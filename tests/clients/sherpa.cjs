// Finds the speech in speech.raw with sherpa-onnx, and prints where, for test_ort_clients.py.
const { readFileSync } = require("node:fs");
const { Vad } = require("sherpa-onnx-node");

const WINDOW = 512;
const samples = new Float32Array(new Uint8Array(readFileSync("speech.raw")).buffer);
const sileroVad = { model: "vad.onnx", minSilenceDuration: 0.1, windowSize: WINDOW };
const vad = new Vad({ sileroVad, sampleRate: 16000, numThreads: 1 }, 60);
for (let start = 0; start + WINDOW <= samples.length; start += WINDOW) {
  vad.acceptWaveform(samples.subarray(start, start + WINDOW));
}
for (vad.flush(); !vad.isEmpty(); vad.pop()) {
  console.log("speech", vad.front().start, vad.front().samples.length);
}
