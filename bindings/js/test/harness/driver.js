// The other end of tests/support/browser.py: answers each line of JSON on stdin with one on stdout.
// Usage: driver.js ROOT chromium|firefox EXECUTABLE [FLAG...]
import { createInterface } from "node:readline";

import { serve } from "./server.js";

const [root, kind, executable, ...flags] = process.argv.slice(2);
const { launch } = await import(`./${kind}.js`);
const server = await serve(root);
const browser = await launch(executable, flags);
let page;
let messages = [];
let uncaught = [];

async function openTab() {
  page = await browser.newPage();
  page.on("console", (message) => messages.push(`${message.type()}: ${message.text()}`));
  page.on("pageerror", (error) => uncaught.push(error.stack || String(error)));
}

// A new document in the same tab is as clean as a new tab, and several times cheaper.
async function openPage() {
  if (!page) {
    await openTab();
  }
  await page.goto(server.origin);
}

// Runs in the page. JSON crosses as text, which is far faster than Playwright's own encoding.
async function callExport([module, name, values]) {
  const exports = await import(module);
  return JSON.stringify((await exports[name](...JSON.parse(values))) ?? null);
}

function withDeadline(promise, seconds) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(reject, seconds * 1000, new Error(`no answer after ${seconds} s`));
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

const COMMANDS = {
  mount: ({ folder }) => server.mount(folder),

  async call({ module, name, values, keepsPage, seconds }) {
    if (!keepsPage || !page) {
      await withDeadline(openPage(), seconds);
    }
    const call = page.evaluate(callExport, [module, name, JSON.stringify(values)]);
    const result = JSON.parse(await withDeadline(call, seconds));
    // A rejection that nothing handles is reported in a later task.
    await page.evaluate(() => new Promise((resolve) => setTimeout(resolve)));
    if (uncaught.length > 0) {
      throw new Error(`uncaught in the page: ${uncaught.join("\n")}`);
    }
    return result;
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  [messages, uncaught] = [[], []];
  try {
    console.log(JSON.stringify({ result: await COMMANDS[request.command](request), messages }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.message, messages }));
    await page?.close(); // it may hang, or have crashed
    page = undefined;
  }
}
await browser.close();
server.close();
