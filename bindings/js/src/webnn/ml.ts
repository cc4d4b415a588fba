// The part of WebNN that the package uses. TypeScript's libraries do not have it.

export type DataType =
  | "float32"
  | "float16"
  | "int32"
  | "uint32"
  | "int64"
  | "uint64"
  | "int8"
  | "uint8"
  | "int4"
  | "uint4";

export type Shape = readonly number[];

export interface Descriptor {
  readonly dataType: DataType;
  readonly shape: Shape;
}

export interface OperandLimits {
  dataTypes: readonly DataType[];
  rankRange?: { min: number; max: number };
}

/** Besides these, it has each operator's limits by the names of its operands. */
export interface SupportLimits {
  preferredInputLayout: "nchw" | "nhwc";
  maxTensorByteLength?: number;
  input: OperandLimits;
  constant: OperandLimits;
  output: OperandLimits;
}

export type MlOperand = Descriptor;

export interface MlTensor extends Descriptor {
  readonly readable: boolean;
  destroy(): void;
}

export interface MlGraph {
  destroy(): void;
}

export interface MlContext {
  readonly lost: Promise<{ message: string }>;
  opSupportLimits(): SupportLimits;
  createTensor(options: Descriptor & { readable: boolean; writable: boolean }): Promise<MlTensor>;
  createConstantTensor(descriptor: Descriptor, elements: ArrayBufferView): Promise<MlTensor>;
  writeTensor(tensor: MlTensor, elements: ArrayBufferView): void;
  readTensor(tensor: MlTensor): Promise<ArrayBuffer>;
  dispatch(graph: MlGraph, inputs: Named<MlTensor>, outputs: Named<MlTensor>): void;
  destroy(): void;
}

export type Named<T> = Record<string, T>;

/** Besides these, it has a method for each operator. */
export interface MlBuilder {
  input(name: string, descriptor: Descriptor): MlOperand;
  constant(descriptor: Descriptor, elements: ArrayBufferView): MlOperand;
  constant(type: DataType, value: number | bigint): MlOperand;
  constant(tensor: MlTensor): MlOperand;
  build(outputs: Named<MlOperand>): Promise<MlGraph>;
}

export interface ContextOptions {
  accelerated?: boolean;
  /** It has left the specification, but Chromium still reads it. */
  deviceType?: "cpu" | "gpu" | "npu";
  powerPreference?: "default" | "low-power" | "high-performance";
}

export const scope = globalThis as unknown as {
  navigator?: { ml?: { createContext(options: ContextOptions): Promise<MlContext> } };
  MLContext: abstract new () => MlContext;
  MLTensor: abstract new () => MlTensor;
  MLGraphBuilder: new (context: MlContext) => MlBuilder;
};

const BITS: Record<DataType, number> = {
  ...{ float32: 32, float16: 16, int32: 32, uint32: 32, int64: 64, uint64: 64 },
  ...{ int8: 8, uint8: 8, int4: 4, uint4: 4 },
};

/** WebNN's name for one of Tenon's types, if it has it. Its bools are bytes. */
export function dataTypeOf(type: string): DataType | undefined {
  return type === "bool" ? "uint8" : Object.hasOwn(BITS, type) ? (type as DataType) : undefined;
}

export function countOf(shape: Shape): number {
  return shape.reduce((count, size) => count * size, 1);
}

export function bytesOf({ dataType, shape }: Descriptor): number {
  return Math.ceil((countOf(shape) * BITS[dataType]) / 8);
}

export function isSame(a: Shape, b: Shape): boolean {
  return a.length === b.length && a.every((size, axis) => size === b[axis]);
}

export function admits(
  limits: OperandLimits | undefined,
  { dataType, shape }: Descriptor,
): boolean {
  const { min = 0, max = Infinity } = limits?.rankRange ?? {};
  return (
    Boolean(limits?.dataTypes.includes(dataType)) && shape.length >= min && shape.length <= max
  );
}
