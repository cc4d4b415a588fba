// The C API as WebAssembly has it: include/tenon/ and core/ are the originals.

export type Pointer = number;

export const Status = {
  ok: 0,
  pending: 1,
  argument: 2,
  file: 3,
  model: 4,
  unsupported: 5,
  unavailable: 6,
  memory: 7,
  device: 8,
  cancelled: 9,
} as const;
export type Status = (typeof Status)[keyof typeof Status];

export const Kind = { tensor: 0, sequence: 1, nothing: 2 } as const;

/** The functions that the package calls. Each takes numbers and gives one, or nothing. */
export type Exports = Record<
  | "_initialize"
  | `js_${"allocate" | "free" | "set_error" | "logger" | "profiler" | "reader" | "import_device"}`
  | `tenon_${"last_error" | "set_logger" | "type_name" | "nothing_create"}`
  | `js_webnn_${"import" | "wrap" | "memory"}`
  | `tenon_context_${"default" | "retain" | "release" | "get_info"}`
  | `tenon_tensor_${"create" | "wrap" | "retain" | "release" | "kind" | "context"}`
  | `tenon_tensor_${"type" | "rank" | "shape" | "bytes" | "data"}`
  | `tenon_sequence_${"create" | "length" | "item"}`
  | `tenon_session_${"create_from_bytes" | "release" | "prepare" | "set_profiler"}`
  | `tenon_session_${"input_count" | "output_count" | "node_count"}`
  | `tenon_session_get_${"input" | "output" | "node"}`
  | `tenon_run_${"start" | "poll" | "output" | "release"}`
  | `tenon_profile_${"count" | "get"}`
  | `tenon_webgpu_${"wrap_buffer" | "wrap_texture" | "get_stretches"}`,
  (...numbers: number[]) => number
> & { memory: WebAssembly.Memory };

export const WIDTHS = { bool: 1, u32: 4, i32: 4, f32: 4, i64: 8 } as const;
export type Scalar = keyof typeof WIDTHS;

/** A C struct. Pointers, enums and size_t are `u32`. */
export interface Struct<Name extends string> {
  bytes: number;
  fields: Record<Name, { offset: number; scalar: Scalar }>;
}

function struct<Name extends string>(scalars: Record<Name, Scalar>, tailBytes = 0): Struct<Name> {
  const fields = {} as Struct<Name>["fields"];
  let offset = 0;
  let alignment = 1;
  for (const [name, scalar] of Object.entries(scalars) as [Name, Scalar][]) {
    const width = WIDTHS[scalar];
    offset = Math.ceil(offset / width) * width;
    fields[name] = { offset, scalar };
    offset += width;
    alignment = Math.max(alignment, width);
  }
  return { fields, bytes: Math.ceil(offset / alignment) * alignment + tailBytes };
}

/** One that starts with its size, which `Scratch.struct` fills in. */
function sized<Name extends string>(scalars: Record<Name, Scalar>): Struct<Name | "structSize"> {
  return struct<Name | "structSize">({ structSize: "u32", ...scalars });
}

const MAX_RANK = 8;

export const ContextOptions = sized({ threads: "i32", settings: "u32" });
export const ContextInfo = sized({
  provider: "u32",
  device: "u32",
  isSoftware: "bool",
  deviceBytes: "i64",
  peakDeviceBytes: "i64",
  stagingBytes: "i64",
  uploadedBytes: "i64",
  downloadedBytes: "i64",
});
export const Dim = struct({ name: "u32", size: "i64" });
export const ExternalData = struct({
  location: "u32",
  bytes: "u32",
  size: "i64",
  read: "u32",
  user: "u32",
});
export const SessionOptions = sized({
  providers: "u32",
  contexts: "u32",
  contextCount: "u32",
  contextOptions: "u32",
  strict: "bool",
  copyBytes: "bool",
  dims: "u32",
  dimCount: "u32",
  externalData: "u32",
  externalDataCount: "u32",
  extraOutputs: "u32",
  extraOutputCount: "u32",
  memoryLimit: "i64",
  loopLimit: "i64",
  assumedOpset: "i32",
});
export const ValueInfo = sized({
  name: "u32",
  type: "u32",
  rank: "i32",
  shape: "u32",
  dimNames: "u32",
  isSequence: "bool",
  isOptional: "bool",
});
export const NodeInfo = sized({
  name: "u32",
  opType: "u32",
  outputs: "u32",
  outputCount: "u32",
  place: "u32",
  reason: "u32",
});
export const Binding = struct({ name: "u32", tensor: "u32" });
export const RunOptions = sized({
  inputs: "u32",
  inputCount: "u32",
  outputs: "u32",
  outputCount: "u32",
  keepOnDevice: "bool",
  onDone: "u32",
  user: "u32",
  outputContexts: "u32",
});
export const ProfileTensor = struct({ type: "u32", rank: "u32" }, MAX_RANK * WIDTHS.i64);
export const PROFILE_SHAPE_OFFSET = 8;
export const ProfileRecord = struct({
  provider: "u32",
  kernel: "u32",
  nodes: "u32",
  nodeNames: "u32",
  opTypes: "u32",
  nodeCount: "u32",
  inputs: "u32",
  inputCount: "u32",
  outputs: "u32",
  outputCount: "u32",
  startNs: "i64",
  endNs: "i64",
});
export const WebGpuBuffer = sized({ buffer: "u32", offset: "i64", bytes: "i64" });
export const WebGpuTexture = sized({
  texture: "u32",
  mipLevel: "u32",
  layer: "u32",
  x: "u32",
  y: "u32",
  width: "u32",
  height: "u32",
  channels: "u32",
  channelsLast: "bool",
  linear: "bool",
  filter: "u32",
  mean0: "f32",
  mean1: "f32",
  mean2: "f32",
  mean3: "f32",
  scale0: "f32",
  scale1: "f32",
  scale2: "f32",
  scale3: "f32",
});
