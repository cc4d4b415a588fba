// Elements that are copied between JavaScript and the module's memory: numbers, strings and maps.
import { Tensor } from "onnxruntime-common";

import type { Pointer } from "./core/abi.js";
import { TenonError } from "./core/error.js";
import { bytesAt, c, check, load, type Scratch, unshared, withScratch } from "./core/heap.js";
import { WIDTHS } from "./core/struct.js";
import { elementsOf, type Form, formArguments, formOf, type OnnxMap } from "./types.js";

/** The types that a model declares for a map's keys and values. */
export type MapTypes = readonly [keys: Tensor.Type, values: Tensor.Type];

const encoder = new TextEncoder();
// A byte order mark at the start is a part of the string.
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

function heapBytes(tensor: Pointer): Uint8Array<ArrayBuffer> {
  return bytesAt(c.tenon_tensor_data(tensor), c.tenon_tensor_bytes(tensor));
}

export function bytesOf(data: ArrayBufferView | ArrayBufferLike): Uint8Array<ArrayBuffer> {
  return (
    ArrayBuffer.isView(data)
      ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
      : new Uint8Array(data)
  ) as Uint8Array<ArrayBuffer>;
}

function wrongData(name: string, { type, dims }: Form, needs: string): TenonError {
  return new TenonError("argument", `"${name}" is ${type} [${dims.join()}], which takes ${needs}`);
}

function isStrings(data: unknown, count: number): data is string[] {
  // Unlike `every`, `findIndex` also visits the holes of an array.
  const isOther = (item: unknown) => typeof item !== "string";
  return Array.isArray(data) && data.length === count && data.findIndex(isOther) < 0;
}

function setString(tensor: Pointer, index: number, text: string): void {
  const bytes = encoder.encode(text);
  withScratch((scratch) =>
    check(c.tenon_tensor_set_string(tensor, index, scratch.bytes(bytes), bytes.length)),
  );
}

/** A tensor whose elements are yet to be written, once `data` has been seen to fit it. */
export function roomFor(scratch: Scratch, name: string, form: Form, data: unknown): Pointer {
  const values = formArguments(scratch, form);
  const made = scratch.tensor((result) => c.js_tensor_room(...values, result));
  const [count, bytes] = [c.tenon_tensor_count(made), c.tenon_tensor_bytes(made) >>> 0];
  if (form.type === "string" && !isStrings(data, count)) {
    throw wrongData(name, form, `an array of ${count} strings`);
  }
  if (form.type !== "string" && (!ArrayBuffer.isView(data) || data.byteLength !== bytes)) {
    throw wrongData(name, form, `${bytes} bytes`);
  }
  return made;
}

export function copyIn(scratch: Scratch, name: string, form: Form, data: unknown): Pointer {
  const made = roomFor(scratch, name, form, data);
  if (form.type === "string") {
    (data as string[]).forEach((text, index) => setString(made, index, text));
  } else {
    const bytes = bytesOf(data as ArrayBufferView);
    heapBytes(made).set(form.type === "bool" ? bytes.map(Math.sign) : bytes);
  }
  return made;
}

export function copyOut(tensor: Pointer, type: Tensor.Type): Tensor.DataType {
  if (type !== "string") {
    return elementsOf(type, heapBytes(tensor).slice().buffer);
  }
  return withScratch((scratch) => {
    const size = scratch.allocate(WIDTHS.u32);
    return Array.from({ length: c.tenon_tensor_count(tensor) }, (_, index) => {
      const text = c.tenon_tensor_string(tensor, index, size);
      return decoder.decode(unshared(bytesAt(text, load("u32", size))));
    });
  });
}

/** Writes an output's elements into the caller's own tensor. */
export function copyInto(given: Tensor, tensor: Pointer): void {
  bytesOf(given.data as ArrayBufferView).set(heapBytes(tensor));
}

function fits(element: unknown, type: Tensor.Type): boolean {
  if (type !== "int64") {
    return typeof element === (type === "string" ? "string" : "number");
  }
  return typeof element === "bigint"
    ? BigInt.asIntN(64, element) === element
    : Number.isSafeInteger(element);
}

function listIn(scratch: Scratch, name: string, type: Tensor.Type, list: unknown[]): Pointer {
  const wrong = list.findIndex((element) => !fits(element, type));
  if (wrong >= 0) {
    const found = `the ${typeof list[wrong]} ${String(list[wrong])}`;
    throw new TenonError("argument", `the map "${name}" has ${found} where it needs ${type}`);
  }
  const tensor = new Tensor(type, list as number[]);
  return copyIn(scratch, name, tensor, tensor.data);
}

export function mapIn(scratch: Scratch, name: string, map: OnnxMap, types?: MapTypes): Pointer {
  if (!types) {
    throw new TenonError("argument", `"${name}" is a Map, but the model has no such input of maps`);
  }
  const keys = listIn(scratch, name, types[0], [...map.keys()]);
  const values = listIn(scratch, name, types[1], [...map.values()]);
  return scratch.tensor((result) => c.tenon_map_create(keys, values, result));
}

/** Gives a function that copies maps. Those of a ZipMap share their keys, which it reads once. */
export function mapReader(): (map: Pointer) => OnnxMap {
  const listOut = (list: Pointer) => copyOut(list, formOf(list).type);
  let known: Pointer = 0;
  let keys: (string | bigint)[] = [];
  return (map) => {
    if (known !== c.tenon_map_keys(map)) {
      known = c.tenon_map_keys(map);
      keys = [...(listOut(known) as Iterable<string | bigint>)];
    }
    const values = listOut(c.tenon_map_values(map));
    return new Map(keys.map((key, index) => [key, values[index]]));
  };
}
