// The core's primitives, as src/providers/webnn/describe.c sends them. src/ir/primitives.h says
// what each means.
import type { Shape } from "./ml.js";

/** A number as C prints it, since JSON has no NaN, no infinity and no 64-bit integers. */
export type Printed = string;

/** Nine digits may lie past the largest float32, which a builder would take for infinity. */
export function realOf(printed: Printed): number {
  return Math.fround(Number(printed.replace("inf", "Infinity")));
}

export type Combination = "sum" | "product" | "min" | "max";

export interface View {
  shape: Shape;
  strides: number[];
  offset: number;
}

export interface Take {
  shape: Shape;
  from: number[];
  countsBack: boolean;
}

export interface Rows {
  shape: Shape;
  axes: number[];
  reduction: Combination | "arg_min" | "arg_max";
  epsilon: Printed;
  isLog: boolean;
  isCentred: boolean;
}

export interface Product {
  /** Of small integers in int32: the size that no product of two elements exceeds. */
  bound?: number;
}

export interface Window extends Product {
  shape: Shape;
  groups: number;
  reduction: "sum" | "max";
  sizes: number[];
  strides: number[];
  dilations: number[];
  pads: number[];
}

export interface Attention {
  scale: Printed;
  nanIsZero: boolean;
  /** A bias of this or less stands alone, even beside a product of NaN. */
  hidingBias?: Printed;
}

export interface Activation {
  kind: string;
  alpha: Printed;
  beta: Printed;
}

export interface Recurrence {
  gates: 1 | 3 | 4;
  isReversed: boolean;
  isVariant: boolean;
  clip: Printed;
  /** Three for each direction. */
  activations: Activation[];
}

/** `inputs` are the numbers of earlier nodes. */
/** `isInner` marks a float16 midway through an operator, which must not be rounded. */
export type Node = { type: string; shape: Shape; inputs?: number[]; isInner?: boolean } & (
  | { primitive: "input" | "iota" | "copy" }
  | ({ primitive: "matmul" } & Product)
  /** Constants with the same key have the same elements. */
  | { primitive: "constant"; key?: string }
  | { primitive: "splat"; value: Printed }
  | { primitive: "map"; function: string }
  | { primitive: "concat"; axis: number }
  | { primitive: "scatter"; reduction: Combination | "last" }
  | ({ primitive: "view" } & View)
  | ({ primitive: "take" } & Take)
  | ({ primitive: "reduce" | "softmax" | "normalise" | "scan" | "top_k" } & Rows)
  | ({ primitive: "conv" | "pool" } & Window)
  | ({ primitive: "attention" } & Attention)
  | ({ primitive: "recurrence" } & Recurrence)
);

/** Its inputs are in the order of its nodes. */
export interface Partition {
  nodes: Node[];
  outputs: number[];
}
