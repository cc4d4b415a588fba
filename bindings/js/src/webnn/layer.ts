// What the core's WebNN provider calls. src/providers/webnn/ml.h declares these functions.
import { ContextInfo, type Pointer } from "../core/abi.js";
import { bytesAt, fallible, loadArray, Scratch, store, stringAt } from "../core/heap.js";
import { give, held, release } from "../core/objects.js";
import { typeName } from "../types.js";
import type { Device } from "./device.js";
import { Graph } from "./graph.js";
import { admits, bytesOf, countOf, dataTypeOf } from "./ml.js";
import type { Partition } from "./nodes.js";
import { mostBytes } from "./operand.js";
import { type Memory, Stream } from "./stream.js";
import type { Slot } from "./tensors.js";
import { reasonAgainst } from "./translate.js";

const MOST_VERDICTS = 4096;

const deviceAt = held as (id: number) => Device;
const graphAt = held as (id: number) => Graph;
const streamAt = held as (id: number) => Stream;
export const memoryAt = held as (id: number) => Memory;

/** They are few, and the core expects them to last. */
const reasons = new Map<string, Pointer>();

function lasting(reason: string): Pointer {
  reasons.set(reason, reasons.get(reason) ?? new Scratch().string(reason));
  return reasons.get(reason)!;
}

/** After any other error the node is taken, and building it reports that error. */
function declines(id: number, nodes: Pointer): Pointer {
  try {
    const { verdicts, limits } = deviceAt(id);
    const text = stringAt(nodes);
    if (!verdicts.has(text)) {
      if (verdicts.size === MOST_VERDICTS) {
        verdicts.clear();
      }
      const reason = reasonAgainst(limits, JSON.parse(text) as Partition);
      verdicts.set(text, reason ? lasting(reason) : 0);
    }
    return verdicts.get(text)!;
  } catch {
    return 0;
  }
}

function count(id: number, info: Pointer): void {
  const { counts, tensors } = deviceAt(id);
  const set = (name: keyof typeof ContextInfo.fields, value: number): void => {
    const [offset, scalar] = ContextInfo.fields[name];
    store(scalar, info + offset, value);
  };
  set("deviceBytes", tensors.bytes);
  set("uploadedBytes", counts.uploadedBytes);
  set("downloadedBytes", counts.downloadedBytes);
}

function createMemory(
  id: number,
  type: number,
  dims: Pointer,
  rank: number,
  result: Pointer,
): void {
  const { limits, tensors } = deviceAt(id);
  const dataType = dataTypeOf(typeName(type));
  const form = dataType && { dataType, shape: loadArray("i64", dims, rank) };
  const isAdmitted = form && (admits(limits.input, form) || admits(limits.output, form));
  if (isAdmitted && countOf(form.shape) > 0 && bytesOf(form) <= mostBytes(limits)) {
    const slot = tensors.take(form);
    give(result, slot, () => tensors.free(slot));
  } else {
    give(result, { elements: new Uint8Array() });
  }
}

function execute(
  stream: number,
  id: number,
  inputs: Pointer,
  outputs: Pointer,
  time: Pointer,
): void {
  const graph = graphAt(id);
  const slotsAt = (list: Pointer, length: number) =>
    loadArray("u32", list, length).map(held) as Slot[];
  streamAt(stream).execute(
    graph,
    slotsAt(inputs, graph.inputCount),
    slotsAt(outputs, graph.outputCount),
    time,
  );
}

export const mlImports = {
  release,
  count,
  declines,
  begin: fallible((id: number, nodes: Pointer, result: Pointer) => {
    const graph = new Graph(deviceAt(id), JSON.parse(stringAt(nodes)) as Partition);
    give(result, graph, () => graph.destroy());
  }),
  wants: (id: number, node: number) => graphAt(id).draft!.wants(node),
  give: fallible((id: number, node: number, elements: Pointer, bytes: number) =>
    graphAt(id).give(node, bytesAt(elements, bytes)),
  ),
  build: fallible((id: number, bytes: Pointer) =>
    store("u32", bytes, Math.min(graphAt(id).build(), 2 ** 32 - 1)),
  ),
  status: fallible((id: number) => graphAt(id).status()),
  createMemory: fallible(createMemory),
  createStream: fallible((id: number, result: Pointer) => give(result, new Stream(deviceAt(id)))),
  execute: fallible(execute),
  upload: fallible((id: number, memory: number, source: Pointer, bytes: number) =>
    streamAt(id).upload(memoryAt(memory), bytesAt(source, bytes)),
  ),
  download: fallible((id: number, memory: number, destination: Pointer) =>
    streamAt(id).download(memoryAt(memory), destination),
  ),
  poll: fallible((id: number) => streamAt(id).poll()),
  abandon: (id: number) => streamAt(id).abandon(),
};
