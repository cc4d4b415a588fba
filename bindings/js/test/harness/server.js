// Serves folders on the loopback address, with cross-origin isolation for the cookie "isolated".
import { once } from "node:events";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join, normalize } from "node:path";
import { pipeline } from "node:stream/promises";

const EMPTY_PAGE = '<!doctype html><title>Test</title><link rel="icon" href="data:,">';
const TYPES = {
  ".css": "text/css",
  ".html": "text/html",
  ".js": "text/javascript",
  ".json": "application/json",
  ".mjs": "text/javascript",
  ".png": "image/png",
  ".svg": "image/svg+xml",
  ".wasm": "application/wasm",
};
const ISOLATION = new Map([
  ["cross-origin-opener-policy", "same-origin"],
  ["cross-origin-embedder-policy", "require-corp"],
]);

async function answer(mounts, request, response) {
  if (request.headers.cookie?.includes("isolated=")) {
    response.setHeaders(ISOLATION);
  }
  const path = normalize(decodeURIComponent(request.url.split("?")[0]));
  if (path === "/") {
    response.writeHead(200, { "content-type": TYPES[".html"] }).end(EMPTY_PAGE);
    return;
  }
  const [prefix, folder] = mounts.findLast(([each]) => path.startsWith(each));
  const file = join(folder, path.slice(prefix.length), path.endsWith("/") ? "index.html" : "");
  const { size } = await stat(file);
  response.writeHead(200, {
    "content-type": TYPES[extname(file)] ?? "application/octet-stream",
    "content-length": size,
    "access-control-allow-origin": "*",
  });
  await pipeline(createReadStream(file, { highWaterMark: 1 << 20 }), response);
}

/** `root` is served as "/". `mount` adds a folder, and gives its path on the server. */
export async function serve(root) {
  const mounts = [["/", root]];
  const server = createServer((request, response) => {
    answer(mounts, request, response).catch(() => {
      if (!response.headersSent) {
        response.writeHead(404).end();
      }
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    origin: `http://127.0.0.1:${server.address().port}`,
    mount(folder) {
      const prefix = `/mounted/${mounts.length}/`;
      mounts.push([prefix, folder]);
      return prefix;
    },
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
