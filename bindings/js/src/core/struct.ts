// How abi.ts describes a C struct.

export const WIDTHS = { bool: 1, u32: 4, i32: 4, f32: 4, i64: 8 } as const;
/** Pointers, enums and size_t are `u32`. */
export type Scalar = keyof typeof WIDTHS;

/** Only an array has a length. */
type Field = [offset: number, scalar: Scalar, length?: number];

export interface Struct<Name extends string> {
  bytes: number;
  fields: Record<Name, Field>;
}

export function struct<Name extends string>(
  bytes: number,
  fields: Record<Name, Field>,
): Struct<Name> {
  return { bytes, fields };
}
