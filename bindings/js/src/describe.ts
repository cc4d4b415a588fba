// What the core says of a session: its inputs and outputs, its nodes and its providers.
import type { InferenceSession } from "onnxruntime-common";

import { ContextInfo, NodeInfo, type Pointer, Type, ValueInfo } from "./core/abi.js";
import { c, loadArray, stringAt, withScratch } from "./core/heap.js";
import type { MapTypes } from "./host-values.js";
import { providerName } from "./providers.js";
import { typeName } from "./types.js";

export interface Port {
  metadata: InferenceSession.ValueMetadata;
  /** Whether the model declares a tensor of numbers, with one type and shape. */
  isFixed: boolean;
  /** Of a map, or of a sequence's maps. */
  mapTypes?: MapTypes;
}

export interface NodePlacement {
  name: string;
  opType: string;
  /** A provider, "host" for constants and shapes, "unused", or null before any run reaches it. */
  place: string | null;
  /** Why the providers before that one declined it, else "". */
  reason: string;
}

/** The counts are of all of Tenon's sessions on the device. */
export interface ProviderInfo {
  name: string;
  device: string;
  /** A GPU that is emulated on the CPU. */
  isSoftware: boolean;
  /** What the device offers to kernels, such as "float16" or "subgroups-32-32". */
  capabilities: string[];
  /** Held now, weights included. */
  deviceBytes: number;
  /** Of tensors, so far. */
  uploadedBytes: number;
  downloadedBytes: number;
}

export function describePorts(session: Pointer, side: "input" | "output"): Port[] {
  const [count, get] =
    side === "input"
      ? [c.tenon_session_input_count, c.tenon_session_get_input]
      : [c.tenon_session_output_count, c.tenon_session_get_output];
  return Array.from({ length: count(session) }, (_, index) => {
    const info = withScratch((scratch) =>
      scratch.filled(ValueInfo, (result) => get(session, index, result)),
    );
    const name = stringAt(info.name);
    if (info.keyType) {
      const mapTypes = [typeName(info.keyType), typeName(info.type)] as const;
      return { metadata: { name, isTensor: false }, isFixed: false, mapTypes };
    }
    if (info.isSequence || info.isOptional) {
      return { metadata: { name, isTensor: false }, isFixed: false };
    }
    const sizes = loadArray("i64", info.shape, Math.max(info.rank, 0));
    const names = loadArray("u32", info.dimNames, sizes.length).map(stringAt);
    const shape = sizes.map((size, axis) => (size < 0 ? names[axis] : size));
    const hasNumbers = info.type !== Type.undefined && info.type !== Type.string;
    return {
      metadata: { name, isTensor: true, type: typeName(info.type), shape },
      isFixed: hasNumbers && info.rank >= 0 && sizes.every((size) => size >= 0),
    };
  });
}

export function describeNodes(session: Pointer): NodePlacement[] {
  return Array.from({ length: c.tenon_session_node_count(session) }, (_, index) => {
    const info = withScratch((scratch) =>
      scratch.filled(NodeInfo, (result) => c.tenon_session_get_node(session, index, result)),
    );
    return {
      name: stringAt(info.name),
      opType: stringAt(info.opType),
      place: info.place ? providerName(stringAt(info.place)) : null,
      reason: stringAt(info.reason),
    };
  });
}

export function describeContext(context: Pointer): ProviderInfo {
  const info = withScratch((scratch) =>
    scratch.filled(ContextInfo, (result) => c.tenon_context_get_info(context, result)),
  );
  return {
    name: providerName(stringAt(info.provider)),
    device: stringAt(info.device),
    isSoftware: Boolean(info.isSoftware),
    capabilities: stringAt(info.capabilities).split(",").filter(Boolean),
    deviceBytes: info.deviceBytes,
    uploadedBytes: info.uploadedBytes,
    downloadedBytes: info.downloadedBytes,
  };
}
