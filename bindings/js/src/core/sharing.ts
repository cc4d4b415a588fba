// A module says in one byte whether its memory is shared. In the files it is not, which suits every
// page, and threads get a copy in which it is. So they need no module of their own.

/** The import's module, its name and its kind. The flags of its limits follow. */
const MEMORY_IMPORT = "\x03env\x06memory\x02";
const HAS_MAXIMUM = 1;
const IS_SHARED = 2;
/** Only the types come before the imports. */
const SEARCHED_BYTES = 4096;

export function withSharing(module: Uint8Array, isShared: boolean): Uint8Array<ArrayBuffer> {
  const at = String.fromCharCode(...module.subarray(0, SEARCHED_BYTES)).indexOf(MEMORY_IMPORT);
  if (at < 0) {
    throw new Error("it is not Tenon's module");
  }
  const copy = new Uint8Array(module);
  copy[at + MEMORY_IMPORT.length] = HAS_MAXIMUM | (isShared ? IS_SHARED : 0);
  return copy;
}
