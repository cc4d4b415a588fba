// Element types, and tensors of any of them.
import { Tensor } from "onnxruntime-common";

import type { Pointer } from "./core/abi.js";
import { TenonError } from "./core/error.js";
import { c, loadArray, type Scratch, stringAt } from "./core/heap.js";

/** An int64 is a bigint, as in a tensor. In an input it may also be a number. */
export type OnnxMap = ReadonlyMap<string | bigint | number, string | bigint | number>;

/** A sequence is an array, and an absent optional is null. */
export type Value = Tensor | readonly Tensor[] | OnnxMap | readonly OnnxMap[] | null;
export type ValueMap = Readonly<Record<string, Value>>;

type ArrayType = new (buffer: ArrayBuffer) => Tensor.DataType;

const LAST_TYPE_NUMBER = 26;

/** Those of the types that are wider than a byte, or signed bytes. */
const ARRAYS: Partial<Record<string, ArrayType>> = {
  float32: Float32Array,
  float64: Float64Array,
  float16: (globalThis as { Float16Array?: ArrayType }).Float16Array ?? Uint16Array,
  bfloat16: Uint16Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

let numbers: Map<string, number> | undefined;

export function typeName(number: number): Tensor.Type {
  return stringAt(c.tenon_type_name(number)) as Tensor.Type;
}

export function typeNumber(name: string): number {
  numbers ??= new Map(Array.from({ length: LAST_TYPE_NUMBER + 1 }, (_, at) => [typeName(at), at]));
  const number = numbers.get(name);
  if (number === undefined) {
    throw new TenonError("unsupported", `tensors of type ${name} are not supported`);
  }
  return number;
}

export function elementsOf(type: string, buffer: ArrayBuffer): Tensor.DataType {
  return new (ARRAYS[type] ?? Uint8Array)(buffer);
}

export interface Form {
  type: Tensor.Type;
  dims: readonly number[];
}

export function formOf(tensor: Pointer): Form {
  return {
    type: typeName(c.tenon_tensor_type(tensor)),
    dims: loadArray("i64", c.tenon_tensor_shape(tensor), c.tenon_tensor_rank(tensor)),
  };
}

/** The type, the shape and the rank, as the C API takes them. */
export function formArguments(scratch: Scratch, { type, dims }: Form): [number, Pointer, number] {
  if (!Array.isArray(dims) || !dims.every(Number.isSafeInteger)) {
    throw new TypeError("a tensor's dims must be an array of whole numbers");
  }
  return [typeNumber(type), scratch.array("i64", dims as number[]), dims.length];
}

/** `Tensor`'s constructor knows only some types in each place, so they are set afterwards. */
export function withForm(tensor: Tensor, { type, dims }: Form): Tensor {
  return Object.assign(tensor, { type, dims, size: dims.reduce((count, size) => count * size, 1) });
}

export function hostTensor(form: Form, data: Tensor.DataType): Tensor {
  return withForm(Object.assign(new Tensor("uint8", []), { cpuData: data }), form);
}
