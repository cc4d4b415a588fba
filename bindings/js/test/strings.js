// Strings, maps and overridden initializers.
import { Tensor } from "../dist/tenon.bundle.js";
import { floats, ON_GPU, open, WASM } from "./common.js";
import { assert, equal, rejects, test, testEach } from "./harness/page.js";

const SCORES = new Tensor("float32", [-0.25, 0.75, 1, 0], [2, 2]);

function entriesOf(maps) {
  assert(maps.every((map) => map instanceof Map));
  return maps.map((map) => [...map].flat());
}

testEach("strings pass in and out whole", async (models, options) => {
  const session = await open(models, "texts", options);
  equal(session.inputMetadata[0], { name: "x", isTensor: true, type: "string", shape: [2, 2] });
  const texts = ["", "\ufeffnaïve 🦜", "a\0b", "x".repeat(1 << 20)];
  const { y } = await session.run({ x: new Tensor("string", texts, [2, 2]) });
  assert(y instanceof Tensor);
  equal([y.type, y.dims, y.size], ["string", [2, 2], 4]);
  equal(await y.getData(), [texts[0], texts[2], texts[1], texts[3]]);
});

test("strings become the nearest doubles", async (models) => {
  const session = await open(models, "numbers", WASM);
  const numbers = {
    "-12.5e3": -12500,
    0.1: 0.1,
    "9007199254740993": 2 ** 53,
    "9007199254740993.000000000000000000001": 2 ** 53 + 2,
    "1e-400": 0,
    "0x1.8P1": 3,
    "0xffp8": 65280,
    "0x0": 0,
    "0x1.7ffffffffffffffp-1074": Number.MIN_VALUE,
    "0x1p-99999": 0,
  };
  const { y } = await session.run({ x: new Tensor(Object.keys(numbers)) });
  equal(y.data, Object.values(numbers));
  await rejects(session.run({ x: new Tensor(["0x1p99999"]) }), "out of range");
});

testEach("a model of fixed shapes compares strings", async (models, options) => {
  const session = await open(models, "equal", options);
  const { y } = await session.run({ x: new Tensor(["no", "yes"]), f: floats(1, 2) });
  equal(y.data, [-1, 2]);
});

testEach("a classifier gives its labels, and a Map for each row", async (models, options) => {
  const session = await open(models, "classifier", options);
  equal(session.outputMetadata[1], { name: "scores", isTensor: false });
  const { label, scores, numbered } = await session.run({ x: SCORES });
  equal(label.data, ["cat", "dog"]);
  equal(entriesOf(scores), [
    ["cat", 0.75, "dog", 0.25],
    ["cat", 0, "dog", 1],
  ]);
  equal(entriesOf(numbered)[0], [-1n, 0.75, 2n ** 60n + 1n, 0.25]);
  equal((await session.run({ x: new Tensor("float32", [], [0, 2]) })).scores, []);
});

test("strings and maps come to the CPU whatever the preferred location", async (models) => {
  const session = await open(models, "classifier", ON_GPU);
  const { label, scores } = await session.run({ x: SCORES });
  equal([label.location, scores[0].get(label.data[0])], ["cpu", 0.75]);
});

test("a Map is an input, with the types that the model declares", async (models) => {
  const [counter, namer] = await Promise.all(
    ["counter", "vectorizer"].map((name) => open(models, name, WASM)),
  );
  equal(counter.inputMetadata, [{ name: "x", isTensor: false }]);
  const words = new Map(Object.entries({ a: 1.5, unknown: 9, b: 2 }));
  equal((await counter.run({ x: words })).y.data, [2, 1.5, 0]);
  equal((await counter.run({ x: new Map() })).y.data, [0, 0, 0]);
  equal((await namer.run({ x: new Map().set(5, "five").set(7n, "seven") })).y.data, [
    "seven",
    "five",
  ]);
  for (const [session, x, message] of [
    [counter, new Map().set(1, 1), '"x" has the number 1 where it needs string'],
    [counter, new Map().set("a", "1"), "the string 1 where it needs float32"],
    [namer, new Map().set(0.5, ""), "the number 0.5 where it needs int64"],
    [namer, new Map().set(2n ** 63n, ""), "where it needs int64"],
    [namer, floats(1), '"x" must be a map'],
  ]) {
    await rejects(session.run({ x }), message);
  }
  await rejects(counter.run({ other: words }), "no such input of maps");
});

test("wrong strings are named", async (models) => {
  const session = await open(models, "texts", WASM);
  for (const data of [["a"], ["a", "b", "c", 4], new Array(4), new Uint8Array(16)]) {
    const x = { type: "string", dims: [2, 2], data };
    await rejects(session.run({ x }), "takes an array of 4 strings");
  }
  const x = new Tensor("string", ["a", "b", "c", "d"], [2, 2]);
  await rejects(session.run({ x }, { y: x }), /output "y" cannot be written/);
});

testEach("a feed overrides an initializer for one run", async (models, options) => {
  const session = await open(models, "overridable", options);
  const x = floats(1, 10);
  equal(session.inputNames, ["x"]);
  equal((await session.run({ x, w: floats(5, 7) })).y.data, [5, 70]);
  equal((await session.run({ x })).y.data, [2, 30]);
});
