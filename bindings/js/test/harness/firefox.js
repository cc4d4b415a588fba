// Starts an ordinary Firefox without a window, and with WebGPU. Playwright needs a later one than
// Debian has, so this gives the few of its methods that driver.js calls, over WebDriver BiDi.
// Node 20 has WebSocket only with --experimental-websocket.
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const PREFERENCES = {
  "dom.webgpu.enabled": true,
  "gfx.webgpu.ignore-blocklist": true, // or it refuses a GPU in software
  "media.autoplay.default": 0,
  // With these it reaches only the tests' server.
  "datareporting.healthreport.uploadEnabled": false,
  "network.dns.disabled": true,
  "network.proxy.type": 0,
  "services.settings.server": "data:,#remote-settings-dummy/v1",
};

/** Without the first, it ignores the preference for the server of settings. */
const ENVIRONMENT = { MOZ_REMOTE_SETTINGS_DEVTOOLS: "1", MOZ_CRASHREPORTER_DISABLE: "1" };

/** Firefox says on stderr where it listens. */
function addressOf(firefox) {
  return new Promise((resolve, reject) => {
    let said = "";
    firefox.stderr.on("data", (text) => {
      said += text;
      const [, address] = /BiDi listening on (\S+)\s/.exec(said) ?? [];
      if (address) {
        firefox.stderr.removeAllListeners("data");
        resolve(address);
      }
    });
    firefox.on("error", reject).on("exit", () => reject(new Error(`Firefox has ended: ${said}`)));
  });
}

/** Gives a function that sends a command. `events` gets what is not an answer. */
async function connect(address, events) {
  const socket = new WebSocket(`${address}/session`);
  let lastId = 0;
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    events.emit(message.method ?? `answer ${message.id}`, message.params ?? message);
  };
  await once(socket, "open");
  const ended = once(socket, "close").then(() => [{ error: "Firefox has ended" }]);
  return async (method, params = {}) => {
    socket.send(JSON.stringify({ id: ++lastId, method, params }));
    const [{ error, message, result }] = await Promise.race([
      once(events, `answer ${lastId}`),
      ended,
    ]);
    if (error) {
      throw new Error([method, error, message].filter(Boolean).join(": "));
    }
    return result;
  };
}

async function newPage(send, events) {
  const { context } = await send("browsingContext.create", { type: "tab" });
  const page = new EventEmitter();
  events.on("log.entryAdded", ({ type, method, text }) => {
    // It logs a worker's missing script as it does an uncaught error, even if the page handles that.
    if (type === "javascript" && !text.startsWith("Loading Worker from")) {
      page.emit("pageerror", text);
    } else {
      page.emit("console", { type: () => method ?? "error", text: () => text });
    }
  });
  return Object.assign(page, {
    goto: (url) => send("browsingContext.navigate", { context, url, wait: "complete" }),
    /** The function takes plain data, and gives a string or nothing. */
    async evaluate(callee, value) {
      const expression = `(${callee})(${JSON.stringify(value)})`;
      const request = { expression, target: { context }, awaitPromise: true };
      const { result, exceptionDetails: thrown } = await send("script.evaluate", request);
      if (thrown) {
        const where = ({ url, lineNumber }) => `    at ${url}:${lineNumber + 1}`;
        throw new Error([thrown.text, ...thrown.stackTrace.callFrames.map(where)].join("\n"));
      }
      return result.value;
    },
    close() {
      events.removeAllListeners("log.entryAdded");
      return send("browsingContext.close", { context });
    },
  });
}

export async function launch(executable, flags = []) {
  const profile = mkdtempSync(join(tmpdir(), "firefox-"));
  const line = (pair) => `user_pref(${pair.map((each) => JSON.stringify(each))});\n`;
  writeFileSync(join(profile, "user.js"), Object.entries(PREFERENCES).map(line).join(""));
  const firefox = spawn(
    executable,
    ["--headless", "--remote-debugging-port=0", "--profile", profile, ...flags],
    {
      stdio: ["ignore", "ignore", "pipe"],
      // In the user's home, its crash reporter would find reports to send.
      env: { ...process.env, ...ENVIRONMENT, HOME: profile, XDG_CONFIG_HOME: profile },
    },
  );
  const exited = once(firefox, "exit");
  process.on("exit", () => {
    firefox.kill();
    rmSync(profile, { recursive: true, force: true, maxRetries: 3 });
  });
  const events = new EventEmitter();
  const send = await connect(await addressOf(firefox), events);
  await send("session.new", { capabilities: {} });
  await send("session.subscribe", { events: ["log.entryAdded"] });
  return {
    newPage: () => newPage(send, events),
    close: () => Promise.allSettled([exited, send("browser.close")]),
  };
}
