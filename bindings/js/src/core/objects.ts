// The JavaScript objects that the module holds, each by a number other than 0, and counted.
import type { Pointer } from "./abi.js";
import { store } from "./heap.js";

interface Entry {
  object: unknown;
  references: number;
  close: (() => void) | undefined;
}

const entries: (Entry | undefined)[] = [undefined];
const vacant: number[] = [];

/** `close` is called when the last reference goes. */
export function hold(object: unknown, close?: () => void): number {
  const id = vacant.pop() ?? entries.length;
  entries[id] = { object, references: 1, close };
  return id;
}

/** Holds it, and writes its number where an import's caller wants it. */
export function give(result: Pointer, object: unknown, close?: () => void): void {
  store("u32", result, hold(object, close));
}

export function held(id: number): unknown {
  return entries[id]?.object;
}

export function retain(id: number): number {
  const entry = entries[id];
  if (entry) {
    entry.references++;
  }
  return id;
}

export function release(id: number): void {
  const entry = entries[id];
  if (entry && --entry.references === 0) {
    entries[id] = undefined;
    vacant.push(id);
    entry.close?.();
  }
}
