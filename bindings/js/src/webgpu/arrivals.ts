// The arrays into which a run's outputs come from the GPU, past the module's memory.
import type { Tensor } from "onnxruntime-common";

import type { Pointer } from "../core/abi.js";
import { c } from "../core/heap.js";
import { bytesOf } from "../host-values.js";

const PAGE_BYTES = 4096;
/** A smaller array's memory is mostly in use already. */
const LEAST_TOUCHED_BYTES = 256 << 10;

export class Arrivals {
  /** By output. The others have their elements in the module's memory. */
  readonly arrived: (Uint8Array | undefined)[] = [];
  readonly #spare: (Uint8Array | undefined)[] = [];

  constructor(
    readonly run: Pointer,
    readonly outputs: readonly { given: Tensor | null }[],
  ) {}

  /**
   * For the wait on the GPU. The system supplies a new array's pages when they are first written,
   * which takes longer than the copy itself.
   */
  makeRoom(): void {
    this.outputs.forEach(({ given }, at) => {
      const tensor = given ? 0 : c.js_awaited_output(this.run, at);
      const size = tensor && c.tenon_tensor_bytes(tensor) >>> 0;
      if (size >= LEAST_TOUCHED_BYTES && !this.#spare[at]) {
        const room = (this.#spare[at] = new Uint8Array(size));
        for (let page = 0; page < size; page += PAGE_BYTES) {
          room[page] = 0;
        }
      }
    });
  }

  /** An output that is too large for one buffer comes in pieces. */
  readonly receive = (destination: Pointer, bytes: Uint8Array): boolean => {
    const at = c.js_downloaded_output(this.run, destination);
    if (at < 0) {
      return false;
    }
    const tensor = c.js_awaited_output(this.run, at);
    const { given } = this.outputs[at];
    this.arrived[at] ??= given
      ? bytesOf(given.data as ArrayBufferView)
      : (this.#spare[at] ??= new Uint8Array(c.tenon_tensor_bytes(tensor) >>> 0));
    this.arrived[at].set(bytes, (destination - c.tenon_tensor_data(tensor)) >>> 0);
    return true;
  };
}
