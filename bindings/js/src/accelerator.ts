// What a session needs of a provider that has a device.
import type { Tensor } from "onnxruntime-common";

import type { Pointer } from "./core/abi.js";
import type { Scratch } from "./core/heap.js";

/** Errors that a device reports late. These promises never reject. */
export type Faults = Promise<Error | undefined>[];

/** What the values of one run share on their way in and out. */
export interface Crossing {
  accelerators: readonly Accelerator[];
  scratch: Scratch;
  /** The run starts only once what these give has resolved. They are asked when all is bound. */
  awaited: (() => Promise<unknown>[])[];
  faults: Faults;
  /** The run must not give the page a turn before it has been submitted. */
  isUrgent: boolean;
  /** The first provider's `upload`, if all the work is on that provider. */
  upload?: (tensor: Tensor) => Pointer | undefined;
}

export interface Accelerator {
  readonly context: Pointer;
  /** The name of its memory in `preferredOutputLocation`. */
  readonly location: Tensor.DataLocation;
  readonly canProfile: boolean;

  /**
   * The core's tensor over a caller's, valid as long as the run's scratch; or undefined if the
   * tensor is not in this provider's kind of memory.
   */
  wrap(tensor: Tensor, crossing: Crossing): Pointer | undefined;

  /**
   * Copies a tensor on the CPU straight to the device, which is the session's first. The copy is
   * valid as long as the run's scratch. Undefined if the tensor is to go by way of the module.
   */
  upload?(session: Pointer, tensor: Tensor, crossing: Crossing): Pointer | undefined;
  /** Resolves once the kernels that are compiling now are done. */
  compiled?(): Promise<unknown>;

  /** The caller's tensor for an output on the device. It takes a reference of its own. */
  adopt(tensor: Pointer): Tensor;

  /** Its session has been created, which may still fail after the provider has been opened. */
  onCreated?(): void;

  /** Follows every call of the core, and adds what that may have caused. */
  collectFaults(faults: Faults): void;

  /** Why the device is of no more use, if so. */
  readonly loss: Error | undefined;

  release(): void;
}

/** The errors that say that a device cannot build a graph, each with that device's context. */
export const refusals = new WeakMap<object, Pointer>();

/** The core's tensors of the outputs that were left on a device, to feed them back as they are. */
export const residents = new WeakMap<Tensor, Pointer>();
