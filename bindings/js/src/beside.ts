// In Node, finds a model's external data beside it, by the rules of src/onnx/external.c.
import { TenonError } from "./core/error.js";
import { type Contents, type FileSource, nodeFiles, openFile } from "./files.js";

interface Modules {
  "node:fs": {
    promises: {
      realpath(path: string): Promise<string>;
      stat(path: string): Promise<{ isFile(): boolean }>;
    };
  };
  "node:path": { sep: string; dirname(path: string): string; join(...parts: string[]): string };
}

declare const process: { getBuiltinModule<Name extends keyof Modules>(name: Name): Modules[Name] };

type Message = "model" | "function" | "graph" | "node" | "attribute" | "sparse" | "tensor";

/** The fields of onnx.proto, by number, through which a tensor may be reached. */
const WAYS: Record<Message, Partial<Record<number, Message>>> = {
  model: { 7: "graph", 25: "function" },
  function: { 7: "node", 11: "attribute" },
  graph: { 1: "node", 5: "tensor", 15: "sparse" },
  node: { 5: "attribute" },
  attribute: { 5: "tensor", 6: "graph", 22: "sparse" },
  sparse: { 1: "tensor", 2: "tensor" },
  tensor: {},
};
const [EXTERNAL_DATA, DATA_LOCATION, EXTERNAL] = [13, 14, 1];
const [KEY, VALUE] = [1, 2];
const [VARINT, BYTES] = [0, 2];
const FIXED_BYTES: Partial<Record<number, number>> = { 1: 8, 5: 4 };
const WINDOW_BYTES = 4096;
/** No system has paths as long. */
const MOST_TEXT_BYTES = 1 << 16;

interface Range {
  start: number;
  end: number;
}

/** The range is of its body, which a number lacks. */
interface Field extends Range {
  number: number;
  value: number;
}

/** Reads protobuf. It stops at any damage, which the core then reports. */
class Wire {
  readonly #file: Contents;
  #window = new Uint8Array();
  #windowStart = 0;

  constructor(file: Contents) {
    this.#file = file;
  }

  #bytes(start: number, most: number): Uint8Array<ArrayBuffer> {
    const bytes = new Uint8Array(Math.min(most, this.#file.size - start));
    this.#file.read(start, bytes);
    return bytes;
  }

  /** Takes it off the front of `rest`. */
  #varint(rest: Range): number {
    for (let [value, weight] = [0, 1]; rest.start < rest.end; weight *= 128) {
      if (this.#window[rest.start - this.#windowStart] === undefined) {
        [this.#window, this.#windowStart] = [this.#bytes(rest.start, WINDOW_BYTES), rest.start];
      }
      const byte = this.#window[rest.start++ - this.#windowStart];
      value += (byte % 128) * weight;
      if (byte < 128) {
        return value;
      }
    }
    return NaN;
  }

  *fields({ start, end }: Range): Iterable<Field> {
    for (const rest = { start, end }; rest.start < end;) {
      const tag = this.#varint(rest);
      const encoding = tag % 8;
      const value = encoding === VARINT || encoding === BYTES ? this.#varint(rest) : 0;
      const length = encoding === VARINT ? 0 : encoding === BYTES ? value : FIXED_BYTES[encoding];
      if (length === undefined || !(length <= end - rest.start)) {
        return;
      }
      yield { number: Math.floor(tag / 8), value, start: rest.start, end: (rest.start += length) };
    }
  }

  text(message: Range, number: number): string {
    let [start, end] = [0, 0];
    for (const field of this.fields(message)) {
      if (field.number === number) {
        ({ start, end } = field);
      }
    }
    const bytes = this.#bytes(start, Math.min(end - start, MOST_TEXT_BYTES));
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
  }
}

function locationOf(wire: Wire, tensor: Range): string {
  let [location, isExternal] = ["", false];
  for (const field of wire.fields(tensor)) {
    if (field.number === DATA_LOCATION) {
      isExternal = field.value === EXTERNAL;
    } else if (field.number === EXTERNAL_DATA && wire.text(field, KEY) === "location") {
      location = wire.text(field, VALUE);
    }
  }
  return isExternal ? location : "";
}

function locationsIn(model: Contents): Set<string> {
  const wire = new Wire(model);
  const locations = new Set<string>();
  const pending: [Message, Range][] = [["model", { start: 0, end: model.size }]];
  while (pending.length) {
    const [message, range] = pending.pop()!;
    for (const field of wire.fields(range)) {
      const inner = WAYS[message][field.number];
      if (inner === "tensor") {
        locations.add(locationOf(wire, field));
      } else if (inner) {
        pending.push([inner, field]);
      }
    }
  }
  return locations;
}

/** In a download cache the model and its data are links, so the resolved model's folder counts too. */
async function resolve(model: string, location: string): Promise<string> {
  const files = process.getBuiltinModule("node:fs").promises;
  const paths = process.getBuiltinModule("node:path");
  const refusal = (code: "file" | "model", text: string): TenonError =>
    new TenonError(code, `${model}: its external data ${JSON.stringify(location)} ${text}`);
  const outside = refusal(
    "model",
    "lies outside the model's folder (keep it beside the model, under a relative name)",
  );
  if (/^[/\\]|(^|\/)\.\.(\/|$)/.test(location)) {
    throw outside;
  }
  const folders = [
    await files.realpath(paths.dirname(model)),
    paths.dirname(await files.realpath(model)),
  ].map((folder) => paths.join(folder, paths.sep));
  const find = (folder: string): Promise<string> => files.realpath(folder + location);
  const path = await find(folders[0])
    .catch(() => find(folders[1]))
    .catch(() => Promise.reject(refusal("file", "was not found (put that file beside the model)")));
  if (!folders.some((folder) => path.startsWith(folder))) {
    throw outside;
  }
  if (!(await files.stat(path)).isFile()) {
    throw refusal("file", "is not a regular file");
  }
  return path;
}

/** Adds the files that a model from a path names, and that are not `given`. Both go by location. */
export async function withFilesBeside(
  source: FileSource,
  model: Contents,
  given: Map<string, Contents>,
  open: (path: string) => Promise<Contents> = openFile,
): Promise<Map<string, Contents>> {
  const isNamed = typeof source === "string" || source instanceof URL;
  const modelPath = isNamed && nodeFiles()?.pathOf(source);
  if (!modelPath) {
    return given;
  }
  const withoutDot = (location: string): string => location.replace(/^\.\//, "");
  const known = new Set(Array.from(given.keys(), withoutDot));
  const [files, byPath] = [new Map(given), new Map<string, Contents>()];
  for (const location of locationsIn(model)) {
    // The core refuses what is no name at all.
    if (location && !location.includes("\0") && !known.has(withoutDot(location))) {
      const path = await resolve(modelPath, location);
      byPath.set(path, byPath.get(path) ?? (await open(path)));
      files.set(location, byPath.get(path)!);
    }
  }
  return files;
}
