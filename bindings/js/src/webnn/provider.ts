// WebNN for one session: its context, and the page's MLTensors as the core's tensors.
import type { Tensor } from "onnxruntime-common";

import type { Accelerator, Crossing, Faults } from "../accelerator.js";
import type { Pointer } from "../core/abi.js";
import { TenonError } from "../core/error.js";
import { c } from "../core/heap.js";
import { hold } from "../core/objects.js";
import { formArguments } from "../types.js";
import { acquireDevice, type Device } from "./device.js";
import { type ContextOptions, dataTypeOf, isSame, type MlTensor, scope } from "./ml.js";
import { outputTensor } from "./outputs.js";
import { Slot } from "./tensors.js";

function mlTensorOf({ mlTensor, type, dims }: Tensor): MlTensor {
  if (!(mlTensor instanceof scope.MLTensor)) {
    throw new TenonError("argument", "a tensor's mlTensor must be an MLTensor");
  }
  if (mlTensor.dataType !== dataTypeOf(type) || !isSame(mlTensor.shape, dims)) {
    const actual = `${mlTensor.dataType} [${mlTensor.shape.join()}]`;
    throw new TenonError(
      "argument",
      `a tensor is ${type} [${dims.join()}], but its MLTensor is ${actual}`,
    );
  }
  return mlTensor;
}

class WebNnProvider implements Accelerator {
  readonly location = "ml-tensor";
  readonly canProfile = true;
  readonly context: Pointer;
  readonly #device: Device;

  constructor(device: Device) {
    this.#device = device;
    this.context = device.context;
    device.tensors.beginSession();
  }

  get loss(): Error | undefined {
    return this.#device.loss;
  }

  collectFaults(faults: Faults): void {
    faults.push(...this.#device.faults.splice(0));
  }

  adopt(tensor: Pointer): Tensor {
    return outputTensor(this.#device, tensor);
  }

  wrap(tensor: Tensor, { scratch }: Crossing): Pointer | undefined {
    if (tensor.location !== this.location) {
      return undefined;
    }
    const given = mlTensorOf(tensor);
    const form = formArguments(scratch, tensor);
    return scratch.tensor((result) =>
      c.js_webnn_wrap(this.context, hold(new Slot(given, given)), ...form, result),
    );
  }

  release(): void {
    this.#device.tensors.endSession();
    c.tenon_context_release(this.context);
  }
}

export async function openWebNn(
  options: ContextOptions & { context?: unknown },
): Promise<Accelerator> {
  return new WebNnProvider(await acquireDevice(options));
}
