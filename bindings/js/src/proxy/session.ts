// The page's end of a session that runs in the proxy's worker.
import type { Tensor } from "onnxruntime-common";

import {
  type Backend,
  checkGoing,
  type Facts,
  type Manner,
  type Outcome,
  type Stop,
} from "../backend.js";
import { imagePixels } from "../canvas.js";
import { moduleSources } from "../core/assets.js";
import { TenonError } from "../core/error.js";
import { nextTask } from "../core/signals.js";
import type { NodePlacement, ProviderInfo } from "../describe.js";
import { env } from "../env.js";
import { type FileSource, nodeFiles } from "../files.js";
import { bytesOf } from "../host-values.js";
import { images } from "../images.js";
import { externalFiles, type Fetches, type SessionOptions } from "../options.js";
import { elementsOf, hostTensor, type ValueMap } from "../types.js";
import { Link } from "./link.js";
import { mapTensors, type Settings } from "./messages.js";

/** The page has a turn after each piece of a model that is copied. */
const PIECE_BYTES = 2 << 20;

/** A worker has another base for its URLs, and cannot be sent a `URL`. */
function absolute<Source>(source: Source): Source | string {
  if (typeof source === "string" && !nodeFiles()) {
    return new URL(source, document.baseURI).href;
  }
  return source instanceof URL ? source.href : source;
}

async function fileToSend(source: FileSource, transfer: Transferable[]): Promise<FileSource> {
  if (typeof (source as Partial<ArrayBuffer> | null)?.byteLength !== "number") {
    return absolute(source);
  }
  const bytes = bytesOf(source as ArrayBufferView | ArrayBufferLike);
  await nextTask(); // so large an array starts a collection, and the worker has just been started
  const copy = new Uint8Array(bytes.length);
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    await nextTask();
    copy.set(bytes.subarray(at, at + PIECE_BYTES), at);
  }
  transfer.push(copy.buffer);
  return copy;
}

function currentSettings(): Settings {
  const { powerPreference, forceFallbackAdapter } = env.webgpu as GPURequestAdapterOptions;
  const { plain, relaxed } = moduleSources();
  return {
    top: { logLevel: env.logLevel, debug: env.debug },
    wasm: { numThreads: env.wasm.numThreads },
    webgpu: { powerPreference, forceFallbackAdapter },
    tenon: { settings: env.tenon.settings },
    modules: { plain: absolute(plain), relaxed },
  };
}

function checkOnCpu(location: string, what: string): void {
  if (location !== "cpu" && location !== "cpu-pinned") {
    const message = `with env.wasm.proxy, ${what} must be on the CPU, not in "${location}"`;
    throw new TenonError("argument", message);
  }
}

function tensorToSend(tensor: Tensor, name: string, transfer: Transferable[]): object {
  const { type, dims, location = "cpu" } = tensor as Partial<Tensor>;
  if (location === "none") {
    return { type, location };
  }
  const isImage = Boolean(images.get(tensor)?.source);
  checkOnCpu(isImage ? "cpu" : location, `"${name}"`);
  const data = isImage ? imagePixels(tensor) : tensor.data;
  if (!ArrayBuffer.isView(data)) {
    return { type, dims, data };
  }
  const copy = new Uint8Array(bytesOf(data));
  transfer.push(copy.buffer);
  return { type, dims, data: copy };
}

function tensorReceived(tensor: Tensor, given: Tensor | null | undefined): Tensor {
  const { type, data } = tensor;
  if (given) {
    bytesOf(given.data as ArrayBufferView).set(data as Uint8Array);
    return given;
  }
  const isText = Array.isArray(data);
  return hostTensor(tensor, isText ? data : elementsOf(type, data.buffer as ArrayBuffer));
}

/** As in onnxruntime-web, a worker does not start another: it holds up no page. */
export function wantsProxy(): boolean {
  return Boolean(env.wasm.proxy) && !("WorkerGlobalScope" in globalThis);
}

export class ProxySession implements Backend {
  readonly #link: Link;
  readonly #id: number;

  private constructor(
    readonly facts: Facts,
    link: Link,
    id: number,
  ) {
    this.#link = link;
    this.#id = id;
  }

  static async create(model: FileSource, given: SessionOptions): Promise<ProxySession> {
    const { signal, onProgress, ...options } = given;
    const wish = options.preferredOutputLocation ?? {};
    for (const location of typeof wish === "string" ? [wish] : Object.values(wish)) {
      checkOnCpu(location, "outputs");
    }
    const link = Link.open();
    const settings = currentSettings();
    const transfer: Transferable[] = [];
    const source = await fileToSend(model, transfer);
    const externalData = [];
    for (const [path, data] of externalFiles(options)) {
      externalData.push({ path, data: (await fileToSend(data, transfer)) as Uint8Array });
    }
    const { session, facts, numThreads } = await link.ask(
      { kind: "create", settings, source, options: { ...options, externalData } },
      transfer,
      { signal, onProgress },
    );
    env.wasm.numThreads = numThreads;
    return new ProxySession(facts, link, session);
  }

  async run(feeds: ValueMap, fetches: Fetches, stop: Stop, manner: Manner): Promise<Outcome> {
    checkGoing(stop);
    const transfer: Transferable[] = [];
    const toSend = (values: ValueMap): ValueMap =>
      mapTensors(values, (tensor, name) => tensorToSend(tensor, name, transfer));
    const wanted = [...fetches].map(([name, given]) => {
      checkOnCpu(given?.location ?? "cpu", `"${name}"`);
      return [name, given && (tensorToSend(given, name, transfer) as Tensor)] as const;
    });
    const outcome = await this.#link.ask(
      {
        kind: "run",
        session: this.#id,
        feeds: toSend(feeds),
        fetches: new Map(wanted),
        manner,
      },
      transfer,
      stop,
    );
    const values = mapTensors(outcome.values, (tensor, name) =>
      tensorReceived(tensor, fetches.get(name)),
    );
    return { ...outcome, values };
  }

  async release(): Promise<void> {
    if (!this.#link.failure) {
      await this.#link.ask({ kind: "release", session: this.#id });
    }
    this.#link.statuses.delete(this.#id);
  }

  get nodes(): NodePlacement[] {
    return this.#link.statuses.get(this.#id)!.nodes;
  }

  get providers(): ProviderInfo[] {
    return this.#link.statuses.get(this.#id)!.providers;
  }
}
