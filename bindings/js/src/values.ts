// Tensors, sequences, maps and optionals on their way into and out of a run.
import type { Tensor } from "onnxruntime-common";

import { type Crossing, residents } from "./accelerator.js";
import { imagePixels } from "./canvas.js";
import { Kind, type Pointer } from "./core/abi.js";
import { TenonError } from "./core/error.js";
import { c } from "./core/heap.js";
import type { Output } from "./engine.js";
import {
  copyIn,
  copyInto,
  copyOut,
  mapIn,
  mapReader,
  type MapTypes,
  roomFor,
} from "./host-values.js";
import { images } from "./images.js";
import { elementsOf, formOf, hostTensor, type OnnxMap, type Value } from "./types.js";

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
    return crossing.upload?.(tensor) ?? copyIn(scratch, name, tensor, tensor.data);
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

function isSequence(value: Value): value is readonly Tensor[] | readonly OnnxMap[] {
  return Array.isArray(value);
}

/** Elements on the host are copied at once, so the caller may change them when `run` returns. */
export function valueIn(crossing: Crossing, name: string, value: Value, types?: MapTypes): Pointer {
  const { scratch } = crossing;
  const itemIn = (item: Tensor | OnnxMap) =>
    item instanceof Map
      ? mapIn(scratch, name, item as OnnxMap, types)
      : tensorIn(crossing, name, item as Tensor);
  if (value === null) {
    return scratch.tensor((result) => c.tenon_nothing_create(result));
  }
  if (!isSequence(value)) {
    return itemIn(value);
  }
  const list = scratch.array("u32", value.map(itemIn));
  return scratch.tensor((result) => c.tenon_sequence_create(list, value.length, result));
}

/** The core's tensor for one that the caller gives for an output. */
export function outputIn(crossing: Crossing, name: string, given: Tensor): Pointer {
  const { type, location = "cpu" } = given as Partial<Tensor>;
  return typeof type === "string" && (location === "cpu" || location === "cpu-pinned")
    ? roomFor(crossing.scratch, name, given, given.data)
    : valueIn(crossing, name, given);
}

function tensorOut(crossing: Crossing, tensor: Pointer): Tensor {
  const context = c.tenon_tensor_context(tensor) >>> 0;
  const accelerator = crossing.accelerators.find((each) => each.context === context);
  const form = formOf(tensor);
  return accelerator?.adopt(tensor) ?? hostTensor(form, copyOut(tensor, form.type));
}

/** `given` is the caller's own tensor for the output, if any. */
export function valueOut(
  crossing: Crossing,
  { value, arrived }: Output,
  given: Tensor | null,
): Value {
  if (arrived) {
    const form = formOf(value);
    return given ?? hostTensor(form, elementsOf(form.type, arrived.buffer as ArrayBuffer));
  }
  if (given) {
    if (!c.tenon_tensor_context(value)) {
      copyInto(given, value);
    }
    return given;
  }
  const mapOut = mapReader();
  const itemOut = (item: Pointer) =>
    c.tenon_tensor_kind(item) === Kind.map ? mapOut(item) : tensorOut(crossing, item);
  switch (c.tenon_tensor_kind(value)) {
    case Kind.nothing:
      return null;
    case Kind.sequence:
      return Array.from({ length: c.tenon_sequence_length(value) }, (_, at) =>
        itemOut(c.tenon_sequence_item(value, at)),
      ) as Tensor[] | OnnxMap[];
    default:
      return itemOut(value);
  }
}
