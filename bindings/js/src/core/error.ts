// The error that the package throws.
import { Status } from "./abi.js";

/** Later versions may add codes. */
export type ErrorCode =
  | "argument"
  | "file"
  | "model"
  | "unsupported"
  | "unavailable"
  | "memory"
  | "device"
  | "cancelled"
  | "unprepared";

/** Its message names the cause, and where there is one, the node and the cure. */
export class TenonError extends Error {
  override readonly name = "TenonError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function codeOf(status: number): ErrorCode {
  return Object.keys(Status)[status] as ErrorCode;
}

/** WebGPU's errors have a message, but are no `Error`s. */
export function messageOf(error: unknown): string {
  return String((error as { message?: unknown } | null)?.message ?? error).trim();
}
