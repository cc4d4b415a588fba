// Uses the demo page as a visitor would, and prints what it shows after each step, as JSON.
// Usage: demo.js EXECUTABLE URL FOLDER VISIT [FLAG...]
// The folder has the files to open, and gets those that are saved.
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { launch } from "./harness/chromium.js";

const [executable, url, folder, visit, ...flags] = process.argv.slice(2);
const browser = await launch(executable, flags);
const context = await browser.newContext();
context.setDefaultTimeout(visit === "photo" ? 1_200_000 : 300_000);
const page = await context.newPage();
const uncaught = [];
page.on("pageerror", (error) => uncaught.push(error.message));

function readPage() {
  const byId = (id) => document.getElementById(id);
  const text = (id) => byId(id).textContent;
  const all = (selector, read, root = document) =>
    Array.from(root.querySelectorAll(selector), read);
  const texts = (selector, root) => all(selector, (each) => each.textContent.trim(), root);
  const timesIn = (root) => ({
    times: texts("dd", root),
    placement: texts(".placement li", root),
    kernels: all("tbody tr", (row) => texts("th, td", row), root),
    note: texts(".note", root).join(),
  });
  /** The size of an element that is wholly on the screen, else null. */
  const inView = (id) => {
    const { top, bottom, width, height } = byId(id).getBoundingClientRect();
    const isShown = byId(id).checkVisibility({ visibilityProperty: true });
    return [id, isShown && top >= 0 && bottom <= innerHeight ? [width, height] : null];
  };
  return {
    text: document.body.innerText,
    status: text("status"),
    problem: text("problem"),
    progress: byId("progress").position,
    sizes: [text("original-note"), text("upscaled-note")],
    ...timesIn(byId("timing")),
    trials: Object.fromEntries(all("article", (each) => [texts("h3", each), timesIn(each)])),
    fields: Object.fromEntries(
      all("#fields label", ({ children: [name, input] }) => [name.textContent, input.value]),
    ),
    providers: Object.fromEntries(
      all("#providers label", ({ children: [input, , note] }) => [
        input.value,
        { isEnabled: !input.disabled, isChosen: input.checked, note: note.textContent },
      ]),
    ),
    loupes: all(".loupe", (each) => each.offsetLeft),
    elements: all("main b, main i:not([style]), #problem *", (each) => each.tagName),
    inView: Object.fromEntries(["problem", "upscaled", "save", "cancel", "again"].map(inView)),
    scrolled: scrollY,
    overflows: document.documentElement.scrollWidth > innerWidth,
    background: getComputedStyle(document.body).backgroundColor,
  };
}

function shows(id, text) {
  return page.locator(`#${id}`, { hasText: text }).waitFor();
}

async function pressOn(id) {
  await page.focus(`#${id}`);
  await page.keyboard.press("Enter");
}

async function save(name) {
  const [download] = await Promise.all([page.waitForEvent("download"), pressOn("save")]);
  await download.saveAs(join(folder, `saved-${name}.png`));
}

async function choose(names, button = "pick") {
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), pressOn(button)]);
  await chooser.setFiles([names].flat().map((name) => join(folder, name)));
}

async function drop(name, droppedName = name) {
  const dataTransfer = await page.evaluateHandle(
    ([bytes, fileName]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(bytes)], fileName));
      return transfer;
    },
    [[...readFileSync(join(folder, name))], droppedName],
  );
  await page.dispatchEvent("h1", "drop", { dataTransfer });
}

/** A step that upscales a file, and saves the result under the same name. */
const upscaling = (name) => async () => {
  await choose(name);
  await shows("status", `Upscaled ${name}`);
  await save(name.split(".")[0]);
};

const refusing = (name) => async () => {
  await drop(name);
  await shows("problem", name);
};

/** Loads the page with a small sample, which comes once `meanwhile` has ended. */
async function reload(meanwhile) {
  let arrive;
  const arrival = new Promise((resolve) => (arrive = resolve));
  await context.route("**/picture.png", (route) =>
    arrival.then(() => route.fulfill({ path: join(folder, "small.png") })),
  );
  await page.goto(url);
  await meanwhile?.();
  arrive();
}

async function timeOwnModel() {
  await choose(["w", "own.onnx"], "pick-model");
  await shows("status", "Timed own.onnx");
}

const FORMATS = ["png", "jpg", "gif", "webp", "bmp"];

const USUAL = {
  async opened() {
    await page.goto(url);
    await shows("status", "Upscaled picture.png");
    await shows("providers", "software");
    await save("example");
  },
  async magnified() {
    await page.focus("#pictures");
    await page.keyboard.press("ArrowRight");
  },
  async phone() {
    await page.setViewportSize({ width: 360, height: 560 });
    await page.emulateMedia({ colorScheme: "dark" });
    await page.evaluate(() => scrollTo(0, 0));
  },
  // From here on the network is gone, and so is the browser's cache.
  async large() {
    await context.route("http://**", (route) => route.abort());
    await context.setOffline(true);
    await choose("photo.jpg");
    await shows("status", /photo.jpg.*tile (?!1 )/);
  },
  async cancelled() {
    await pressOn("cancel");
  },
  async interrupted() {
    await pressOn("again");
    await shows("status", /photo.jpg.*tile/);
    await drop("small.png", "<b>small.png");
    await shows("status", "Upscaled <b>small.png");
  },
  wide: upscaling("wide.png"),
  tall: upscaling("tall.png"),
  async formats() {
    for (const kind of FORMATS) {
      await drop(`whole.${kind}`);
      await shows("status", `whole.${kind}`);
    }
  },
  async logo() {
    await upscaling("logo.png")();
    await page.locator("#original").screenshot({ path: join(folder, "shown-logo.png") });
  },
  async notPicture() {
    await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
    await drop("notes.txt", "<i>notes.txt");
    await shows("problem", "notes.txt");
  },
  ...Object.fromEntries(FORMATS.map((kind) => [`half.${kind}`, refusing(`half.${kind}`)])),
  damagedModel: refusing("half.onnx"),
  modelWithoutData: refusing("own.onnx"),
  model: timeOwnModel,
  async resized() {
    await page.getByLabel("<b>width").fill("5");
    await page.getByText("Time it").click();
    await shows("trials", "× 5");
    await shows("status", "Timed own.onnx");
  },
  async badIndex() {
    await page.getByLabel("Each value of ids").fill("99");
    await page.getByText("Time it").click();
    await shows("status", "does not run");
  },
  async badFileFirst() {
    await context.setOffline(false);
    await context.unrouteAll();
    // In this visit, WebGPU never answers.
    await context.route("**/worker.js", async (route) => {
      const hang = "navigator.gpu.requestAdapter = () => new Promise(() => {});";
      const response = await route.fetch();
      await route.fulfill({ response, body: hang + (await response.text()) });
    });
    await reload(refusing("notes.txt"));
    await shows("status", "Upscaled picture.png");
  },
  modelBesideHang: timeOwnModel,
  async failed() {
    await context.unrouteAll();
    await context.route("**/*.wasm", (route) => route.fulfill({ status: 404 }));
    await reload();
    await shows("problem", "failed");
  },
  async recovered() {
    await context.unrouteAll();
    await choose("dot.png");
    await shows("status", "Upscaled dot.png");
  },
};

async function openedSmall() {
  await reload();
  await shows("status", "Upscaled picture.png");
}

async function onWebGpu() {
  await page.locator("[value=webgpu]:enabled").focus();
  await page.keyboard.press("Space");
  await shows("status", "Upscaled picture.png on WebGPU");
  await save("webgpu");
}

const VISITS = {
  usual: USUAL,
  photo: { opened: openedSmall, photo: upscaling("photo.jpg") },
  webgpu: { opened: openedSmall, webgpu: onWebGpu },
  webnn: { opened: openedSmall, wide: upscaling("wide.png"), model: timeOwnModel },
};

const seen = {};
try {
  for (const [name, step] of Object.entries(VISITS[visit])) {
    await step();
    seen[name] = await page.evaluate(readPage);
  }
} catch (error) {
  console.error(await page.evaluate(readPage), uncaught);
  throw error;
} finally {
  await browser.close();
}
console.log(JSON.stringify({ seen, uncaught }));
