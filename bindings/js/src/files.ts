// Models and their external data. They stay outside the module's memory, which reads from them.
import type { Pointer } from "./core/abi.js";
import { messageOf, TenonError } from "./core/error.js";
import { bytesAt } from "./core/heap.js";
import { held } from "./core/objects.js";

/** A URL, in Node also a path; or the contents. */
export type FileSource = string | URL | Blob | ArrayBufferView | ArrayBufferLike;

export interface Contents {
  readonly size: number;
  read(offset: number, destination: Uint8Array): void;
}

/** Follows the reading of a file, and may abort it. */
export interface Watch {
  signal?: AbortSignal;
  onProgress?: (loaded: number, total: number | undefined) => void;
}

interface NodeModules {
  "node:fs": {
    createReadStream(path: string, options: object): AsyncIterable<Uint8Array>;
    promises: {
      readFile(path: string): Promise<Uint8Array<ArrayBuffer>>;
      stat(path: string): Promise<{ size: number }>;
    };
  };
  "node:url": { fileURLToPath(url: string): string };
}

interface Globals {
  process?: {
    type?: string;
    getBuiltinModule?<Name extends keyof NodeModules>(name: Name): NodeModules[Name];
  };
  FileReaderSync?: new () => { readAsArrayBuffer(blob: Blob): ArrayBuffer };
}

interface NodeFiles {
  pathOf(source: string | URL): string | undefined;
  read(path: string): Promise<Uint8Array<ArrayBuffer>>;
  size(path: string): Promise<number>;
  stream(path: string): AsyncIterable<Uint8Array>;
}

/** No browser makes one array of much more than 2 GiB, so large files are held in pieces. */
const PIECE_BYTES = 64 << 20;

/** It has no `import`, so that bundlers leave it alone. */
export function nodeFiles(): NodeFiles | undefined {
  const { process } = globalThis as Globals;
  // jsdom's windows count as Node, but Electron's do not.
  if (!process?.getBuiltinModule || process.type === "renderer" || process.type === "worker") {
    return undefined;
  }
  const files = process.getBuiltinModule("node:fs");
  const urls = process.getBuiltinModule("node:url");
  return {
    pathOf(source) {
      const text = String(source);
      if (text.startsWith("file:")) {
        return urls.fileURLToPath(text);
      }
      return /^(https?|data|blob):/.test(text) ? undefined : text;
    },
    read: (path) => files.promises.readFile(path),
    size: async (path) => (await files.promises.stat(path)).size,
    stream: (path) => files.createReadStream(path, { highWaterMark: PIECE_BYTES }),
  };
}

export async function fetchChecked(url: string | URL, signal?: AbortSignal): Promise<Response> {
  const response = await fetch(url, { signal });
  if (!response.ok) {
    throw new Error(`the server answered ${response.status} ${response.statusText}`.trim());
  }
  return response;
}

/** Sets the `total` of `file` before the first piece, if it is known. */
async function* streamPieces(
  source: string | URL | Blob,
  file: { total?: number },
  signal: AbortSignal | undefined,
): AsyncIterable<Uint8Array> {
  if (source instanceof Blob) {
    file.total = source.size;
    for (let start = 0; start < source.size; start += PIECE_BYTES) {
      yield new Uint8Array(await source.slice(start, start + PIECE_BYTES).arrayBuffer());
    }
    return;
  }
  const path = nodeFiles()?.pathOf(source);
  if (path) {
    file.total = await nodeFiles()!.size(path);
    yield* nodeFiles()!.stream(path);
    return;
  }
  const { headers, body } = await fetchChecked(source, signal);
  if (!headers.has("content-encoding")) {
    file.total = Number(headers.get("content-length")) || undefined;
  }
  const reader = body?.getReader();
  for (let next = await reader?.read(); next?.value; next = await reader?.read()) {
    yield next.value;
  }
}

function inPieces(pieces: readonly Uint8Array[]): Contents {
  let size = 0;
  const ends = pieces.map((piece) => (size += piece.length));
  return {
    size,
    read(offset, destination) {
      let at = ends.findIndex((end) => end > offset);
      for (let done = 0; done < destination.length; at++) {
        const start = offset + done - (ends[at] - pieces[at].length);
        const part = pieces[at].subarray(start, start + destination.length - done);
        destination.set(part, done);
        done += part.length;
      }
    },
  };
}

function isBytes(source: unknown): source is ArrayBufferView | ArrayBufferLike {
  return typeof (source as Partial<ArrayBuffer> | null)?.byteLength === "number";
}

/** A caller's bytes are copied before this returns, since the session reads them again later. */
export async function openFile(source: FileSource, watch: Watch = {}): Promise<Contents> {
  const { FileReaderSync } = globalThis as Globals;
  if (isBytes(source)) {
    const bytes = ArrayBuffer.isView(source)
      ? new Uint8Array(source.buffer, source.byteOffset, source.byteLength)
      : new Uint8Array(source);
    return inPieces([bytes.slice()]);
  }
  if (source instanceof Blob && FileReaderSync) {
    const reader = new FileReaderSync();
    return {
      size: source.size,
      read(offset, destination) {
        const part = source.slice(offset, offset + destination.length);
        destination.set(new Uint8Array(reader.readAsArrayBuffer(part)));
      },
    };
  }
  if (typeof source !== "string" && !(source instanceof URL) && !(source instanceof Blob)) {
    throw new TypeError("a model or its data must be a URL, a path, a Blob or bytes");
  }
  const pieces = [];
  const file: { total?: number } = {};
  let loaded = 0;
  try {
    for await (const piece of streamPieces(source, file, watch.signal)) {
      watch.signal?.throwIfAborted();
      pieces.push(piece);
      loaded += piece.length;
      // Another origin may hide that its length is of compressed bytes.
      watch.onProgress?.(loaded, loaded <= (file.total ?? 0) ? file.total : undefined);
    }
  } catch (cause) {
    const name = source instanceof Blob ? "a Blob" : String(source);
    throw new TenonError("file", `${name} cannot be read: ${messageOf(cause)}`, { cause });
  }
  return inPieces(pieces);
}

export function hostRead(file: number, offset: number, into: Pointer, size: number): boolean {
  try {
    (held(file) as Contents).read(offset, bytesAt(into, size));
    return true;
  } catch {
    return false;
  }
}
