// One round of web.py: starts a browser, times one program on one model, and prints JSON.
import { basename, dirname } from "node:path";

import { launch } from "../bindings/js/test/harness/chromium.js";
import { serve } from "../bindings/js/test/harness/server.js";

const task = JSON.parse(process.argv[2]);
const server = await serve(import.meta.dirname);
const folder = server.mount(dirname(task.program));
const urls = {
  program: folder + basename(task.program),
  model: `${server.mount(task.model)}model.onnx`,
  tensors: server.mount(task.tensors),
};

const browser = await launch(task.chromium);
try {
  const page = await browser.newPage();
  const downloads = new Set();
  page.on("request", (request) => {
    const { pathname } = new URL(request.url());
    if (pathname.startsWith(folder)) {
      downloads.add(pathname.slice(folder.length));
    }
  });
  if (task.threads > 1) {
    await page.context().addCookies([{ name: "isolated", value: "1", url: server.origin }]);
  }
  await page.goto(server.origin);
  const result = await page.evaluate(
    async ([script, values]) => (await import(script)).measure(values),
    ["/web_page.js", { ...task, ...urls }],
  );
  const device = `${result.device}, in Chromium ${browser.version()}`;
  console.log(JSON.stringify({ ...result, device, downloads: [...downloads] }));
} catch (error) {
  console.log(JSON.stringify({ failure: error.message.split("\n")[0] }));
}
await browser.close();
server.close();
