// Tests that run in a page, and their assertions. browser.py finds them by their names.
const tests = new Map();

/** `body` gets the value of the file's fixture. */
export function test(name, body) {
  assert(!tests.has(name), `two tests are named "${name}"`);
  tests.set(name, body);
}

/** As `test`, but only `make test-full` runs it. */
export const fullTest = test;

/** A test on wasm and another on webgpu. `body` gets the session's options second. */
export function testEach(name, body) {
  for (const provider of ["wasm", "webgpu"]) {
    const options = { executionProviders: [provider], strict: true };
    test(`${name} on ${provider}`, (fixture) => body(fixture, options));
  }
}

export async function runTest(module, name, count, fixture) {
  await import(module);
  assert(tests.size === count, "a test is not declared at the start of a line, with a plain name");
  await tests.get(name)(fixture);
}

function show(value) {
  return JSON.stringify(value, (_, each) => {
    if (ArrayBuffer.isView(each)) {
      return [...each];
    }
    if (typeof each === "bigint") {
      return `${each}n`;
    }
    const isLost = each === undefined || (typeof each === "number" && !Number.isFinite(each));
    return isLost ? `(${each})` : each;
  });
}

export function assert(condition, message = "the assertion failed") {
  if (!condition) {
    throw new Error(message);
  }
}

/** Compares plain data by value. A typed array equals an array of its elements. */
export function equal(actual, expected) {
  assert(show(actual) === show(expected), `${show(actual)} instead of ${show(expected)}`);
}

/** By default with the tolerances of `tenon test`. */
export function close(actual, expected, { relative = 1e-3, absolute = 1e-5 } = {}) {
  assert(actual.length === expected.length, `${actual.length} elements, not ${expected.length}`);
  expected.forEach((wanted, at) => {
    const isClose = Math.abs(actual[at] - wanted) <= absolute + relative * Math.abs(wanted);
    assert(isClose, `element ${at} is ${actual[at]} instead of ${wanted}`);
  });
}

/** Gives the error, whose message must match the pattern or contain the text. */
export async function rejects(promise, pattern) {
  const [{ status, reason }] = await Promise.allSettled([promise]);
  assert(status === "rejected", `it succeeded, instead of failing with ${pattern}`);
  assert(reason instanceof Error, `it failed with ${show(reason)}, which is no Error`);
  const { message } = reason;
  const matches = typeof pattern === "string" ? message.includes(pattern) : pattern.test(message);
  assert(matches, `it failed with "${message}" instead of ${pattern}`);
  return reason;
}
