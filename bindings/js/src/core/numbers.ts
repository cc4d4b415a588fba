// The module's strtod. The C library's own would add 6 KB to the download.
import type { Pointer } from "./abi.js";
import { stringAt } from "./heap.js";

/** Beyond this power of two, any digits that the core passes give 0 or infinity. */
const FARTHEST_POWER = 5000;

/** The core writes digits and an exponent, as "125e-2" or "0x1fp-3". */
export function hostReadReal(pointer: Pointer): number {
  const [digits, power] = stringAt(pointer).split("p") as [string, string?];
  if (power === undefined) {
    return Number(digits);
  }
  // In decimal it is exact, and so is rounded only once.
  const shift = BigInt(Math.max(Math.min(Number(power), FARTHEST_POWER), -FARTHEST_POWER));
  return Number(shift < 0 ? `${BigInt(digits) * 5n ** -shift}e${shift}` : BigInt(digits) << shift);
}
