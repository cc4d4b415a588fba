// WebNN takes no tensor twice in one dispatch, and has no command that copies one. A graph does it.
import type { Device } from "./device.js";
import { type Descriptor, type MlGraph, type MlTensor, scope } from "./ml.js";
import { call } from "./operand.js";
import type { Awaited } from "./timeline.js";

export class Copier implements Awaited {
  pending: Promise<unknown> | undefined;
  readonly #device: Device;
  #graph: MlGraph | undefined;
  #failure: unknown;

  constructor(device: Device, form: Descriptor) {
    this.#device = device;
    this.pending = this.#build(form)
      .catch((failure: unknown) => (this.#failure = failure))
      .then(() => (this.pending = undefined));
  }

  get hasFailed(): boolean {
    return !this.pending && !this.#graph;
  }

  async #build({ dataType, shape }: Descriptor): Promise<void> {
    const builder = new scope.MLGraphBuilder(this.#device.ml);
    const source = builder.input("source", { dataType, shape });
    this.#graph = await builder.build({ copy: call(builder, "reshape", source, shape) });
  }

  /** Call it as a command of the timeline that needs this copier. */
  copy(source: MlTensor, copy: MlTensor): void {
    if (!this.#graph) {
      throw this.#failure;
    }
    this.#device.ml.dispatch(this.#graph, { source }, { copy });
  }

  destroy(): void {
    void this.#device.timeline.issue([this], () => this.#graph?.destroy());
  }
}
