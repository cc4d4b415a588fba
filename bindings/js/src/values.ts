// Tensors, sequences and optionals on their way into and out of a run.
import type { Tensor } from "onnxruntime-common";

import { type Crossing, residents } from "./accelerator.js";
import { imagePixels } from "./canvas.js";
import { Kind, type Pointer } from "./core/abi.js";
import { TenonError } from "./core/error.js";
import { bytesAt, c, type Scratch } from "./core/heap.js";
import { images } from "./images.js";
import { elementsOf, formArguments, formOf, hostTensor, type Value } from "./types.js";

function heapBytes(tensor: Pointer): Uint8Array<ArrayBuffer> {
  return bytesAt(c.tenon_tensor_data(tensor), c.tenon_tensor_bytes(tensor));
}

function bytesOf(data: ArrayBufferView): Uint8Array {
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

function copyIn(scratch: Scratch, name: string, tensor: Tensor, data: unknown): Pointer {
  const form = formArguments(scratch, tensor);
  const made = scratch.tensor((result) => c.tenon_tensor_create(...form, result));
  const bytes = heapBytes(made);
  if (!ArrayBuffer.isView(data) || data.byteLength !== bytes.length) {
    const what = `${tensor.type} [${tensor.dims.join()}]`;
    throw new TenonError("argument", `"${name}" is ${what}, which takes ${bytes.length} bytes`);
  }
  bytes.set(tensor.type === "bool" ? bytesOf(data).map(Math.sign) : bytesOf(data));
  return made;
}

// A tensor is known by its fields, since it may come from another copy of onnxruntime-common.
function tensorIn(crossing: Crossing, name: string, tensor: Tensor): Pointer {
  const { scratch } = crossing;
  const location = (tensor as Partial<Tensor> | undefined)?.location ?? "cpu";
  if (typeof (tensor as Partial<Tensor> | undefined)?.type !== "string") {
    throw new TypeError(`"${name}" must be a Tensor`);
  }
  if (location === "none") {
    throw new TenonError("argument", `the tensor for "${name}" has been disposed`);
  }
  if (location === "cpu" || location === "cpu-pinned") {
    return copyIn(scratch, name, tensor, tensor.data);
  }
  const resident = residents.get(tensor);
  if (resident) {
    // The core could copy it, but nothing here would watch the other device for errors or loss.
    const context = c.tenon_tensor_context(resident) >>> 0;
    if (!crossing.accelerators.some((each) => each.context === context)) {
      const message = `"${name}" lies on a device that this session lacks (call getData first)`;
      throw new TenonError("argument", message);
    }
    c.tenon_tensor_retain(resident);
    scratch.defer(() => c.tenon_tensor_release(resident));
    return resident;
  }
  for (const accelerator of crossing.accelerators) {
    const wrapped = accelerator.wrap(tensor, crossing);
    if (wrapped) {
      return wrapped;
    }
  }
  if (images.get(tensor)?.source) {
    return copyIn(scratch, name, tensor, imagePixels(tensor));
  }
  const message = `"${name}" lies in a ${location} that none of this session's providers can use`;
  throw new TenonError("argument", message);
}

function isSequence(value: Value): value is readonly Tensor[] {
  return Array.isArray(value);
}

/** Elements on the host are copied at once, so the caller may change them when `run` returns. */
export function valueIn(crossing: Crossing, name: string, value: Value): Pointer {
  const { scratch } = crossing;
  if (value === null) {
    return scratch.tensor((result) => c.tenon_nothing_create(result));
  }
  if (!isSequence(value)) {
    return tensorIn(crossing, name, value);
  }
  const items = value.map((item) => tensorIn(crossing, name, item));
  const list = scratch.array("u32", items);
  return scratch.tensor((result) => c.tenon_sequence_create(list, items.length, result));
}

/** `given` is the caller's own tensor for the output, if any. */
export function valueOut(crossing: Crossing, value: Pointer, given: Tensor | null): Value {
  const context = c.tenon_tensor_context(value) >>> 0;
  if (given) {
    if (!context) {
      bytesOf(given.data as ArrayBufferView).set(heapBytes(value));
    }
    return given;
  }
  switch (c.tenon_tensor_kind(value)) {
    case Kind.nothing:
      return null;
    case Kind.sequence:
      return Array.from(
        { length: c.tenon_sequence_length(value) },
        (_, at) => valueOut(crossing, c.tenon_sequence_item(value, at), null) as Tensor,
      );
  }
  const accelerator = crossing.accelerators.find((each) => each.context === context);
  const form = formOf(value);
  return (
    accelerator?.adopt(value) ??
    hostTensor(form, elementsOf(form.type, heapBytes(value).slice().buffer))
  );
}
