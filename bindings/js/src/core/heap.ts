// The module's functions and memory, once `loadCore` has made them.
import { type Exports, type Pointer, Status } from "./abi.js";
import { codeOf, messageOf, TenonError } from "./error.js";
import { type Scalar, type Struct, WIDTHS } from "./struct.js";

export let c: Exports;

export function setExports(exports: Exports): void {
  c = exports;
}

const decoder = new TextDecoder();
const encoder = new TextEncoder();
let lastView = new DataView(new ArrayBuffer(0));

function view(): DataView {
  if (lastView.buffer !== c.memory.buffer) {
    lastView = new DataView(c.memory.buffer);
  }
  return lastView;
}

/** Valid until the next call of the module, which may move its memory. */
export function bytesAt(pointer: Pointer, length: number): Uint8Array<ArrayBuffer> {
  return new Uint8Array(c.memory.buffer, pointer >>> 0, length >>> 0);
}

/** TextDecoder refuses shared memory, and the npm package webgpu crashes on it. */
export function unshared(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  return bytes.buffer instanceof ArrayBuffer ? (bytes as Uint8Array<ArrayBuffer>) : bytes.slice();
}

export function stringAt(pointer: Pointer): string {
  const bytes = new Uint8Array(c.memory.buffer, pointer >>> 0);
  return pointer ? decoder.decode(unshared(bytes.subarray(0, bytes.indexOf(0)))) : "";
}

export function load(scalar: Scalar, pointer: Pointer): number {
  const at = pointer >>> 0;
  switch (scalar) {
    case "bool":
      return view().getUint8(at);
    case "u32":
      return view().getUint32(at, true);
    case "i32":
      return view().getInt32(at, true);
    case "f32":
      return view().getFloat32(at, true);
    case "i64":
      return Number(view().getBigInt64(at, true));
  }
}

export function store(scalar: Scalar, pointer: Pointer, value: number): void {
  const at = pointer >>> 0;
  if (scalar === "bool") {
    view().setUint8(at, value);
  } else if (scalar === "f32") {
    view().setFloat32(at, value, true);
  } else if (scalar === "i64") {
    view().setBigInt64(at, BigInt(value), true);
  } else {
    view().setUint32(at, value, true);
  }
}

function storeArray(scalar: Scalar, pointer: Pointer, values: readonly number[]): void {
  values.forEach((value, at) => store(scalar, pointer + at * WIDTHS[scalar], value));
}

export function loadArray(scalar: Scalar, pointer: Pointer, count: number): number[] {
  return Array.from({ length: count }, (_, at) => load(scalar, pointer + at * WIDTHS[scalar]));
}

/** A field that is an array gives its address, as in C. */
export function loadStruct<Name extends string>(
  struct: Struct<Name>,
  pointer: Pointer,
): Record<Name, number> {
  const values = {} as Record<Name, number>;
  for (const name in struct.fields) {
    const [offset, scalar, length] = struct.fields[name];
    values[name] = length ? pointer + offset : load(scalar, pointer + offset);
  }
  return values;
}

/** Throws the module's error, unless the status is `ok` or `pending`. */
export function check(status: number): number {
  if (status > Status.pending) {
    throw new TenonError(codeOf(status), stringAt(c.tenon_last_error()));
  }
  return status;
}

type Values<Name extends string> = Partial<Record<Name, number | boolean | number[]>>;

/** Memory and handles that are given back together, the latest first. */
export class Scratch {
  #undo: (() => unknown)[] = [];

  defer(undo: () => unknown): void {
    this.#undo.push(undo);
  }

  dispose(): void {
    while (this.#undo.length) {
      this.#undo.pop()?.();
    }
  }

  /** Zeroed. */
  allocate(bytes: number): Pointer {
    const pointer = bytes < 2 ** 31 ? c.js_allocate(bytes) >>> 0 : 0;
    if (!pointer) {
      throw new TenonError("memory", `WebAssembly's memory has no room for ${bytes} bytes`);
    }
    this.defer(() => c.js_free(pointer));
    return pointer;
  }

  bytes(bytes: Uint8Array): Pointer {
    const pointer = this.allocate(bytes.length);
    bytesAt(pointer, bytes.length).set(bytes);
    return pointer;
  }

  string(text: string): Pointer {
    return this.bytes(encoder.encode(`${text}\0`));
  }

  array(scalar: Scalar, values: readonly number[]): Pointer {
    const pointer = this.allocate(values.length * WIDTHS[scalar]);
    storeArray(scalar, pointer, values);
    return pointer;
  }

  structs<Name extends string>(struct: Struct<Name>, list: readonly Values<Name>[]): Pointer {
    const pointer = this.allocate(list.length * struct.bytes);
    list.forEach((values, at) => {
      for (const name in struct.fields) {
        const [offset, scalar, length] = struct.fields[name];
        const field = pointer + at * struct.bytes + offset;
        const value = name === "structSize" ? struct.bytes : (values[name] ?? 0);
        if (Array.isArray(value)) {
          storeArray(scalar, field, value.slice(0, length ?? 1));
        } else {
          store(scalar, field, Number(value));
        }
      }
    });
    return pointer;
  }

  struct<Name extends string>(struct: Struct<Name>, values: Values<Name> = {}): Pointer {
    return this.structs(struct, [values]);
  }

  /** The handle that a call leaves in its last argument. */
  made(call: (result: Pointer) => number): Pointer {
    const result = this.allocate(WIDTHS.u32);
    check(call(result));
    return load("u32", result);
  }

  /** The same for a tensor, which is released with the scratch. */
  tensor(call: (result: Pointer) => number): Pointer {
    const tensor = this.made(call);
    this.defer(() => c.tenon_tensor_release(tensor));
    return tensor;
  }

  /** The struct that a call fills. */
  filled<Name extends string>(
    struct: Struct<Name>,
    call: (result: Pointer) => number,
  ): Record<Name, number> {
    const result = this.struct(struct);
    check(call(result));
    return loadStruct(struct, result);
  }
}

export function withScratch<T>(work: (scratch: Scratch) => T): T {
  const scratch = new Scratch();
  try {
    return work(scratch);
  } finally {
    scratch.dispose();
  }
}

/** Makes an import that gives a status, since an exception must not unwind the module's stack. */
export function fallible<Numbers extends number[]>(
  work: (...numbers: Numbers) => Status | void,
): (...numbers: Numbers) => Status {
  return (...numbers) => {
    try {
      return work(...numbers) ?? Status.ok;
    } catch (error) {
      try {
        withScratch((scratch) => c.js_set_error(scratch.string(messageOf(error))));
      } catch {
        return Status.memory;
      }
      return error instanceof TenonError
        ? Status[error.code as keyof typeof Status]
        : Status.device;
    }
  };
}
