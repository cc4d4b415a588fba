// Shortens the numbers in a module's code, which the linker pads to five bytes to patch them.

const CODE_SECTION = 10;
const HEADER_BYTES = 8;
const BR_TABLE = 0x0e;

// Each row has a first and a last opcode, and their immediates: "u" and "s" for an unsigned and a
// signed LEB128, and "b" for a byte. Other opcodes have none.
const PLAIN = [
  [0x02, 0x04, "s"], // block, loop, if
  [0x0c, 0x0d, "u"], // br, br_if
  [0x10, 0x10, "u"], // call
  [0x11, 0x11, "uu"], // call_indirect
  [0x20, 0x26, "u"], // locals, globals and tables
  [0x28, 0x3e, "uu"], // loads and stores
  [0x3f, 0x40, "u"], // memory.size, memory.grow
  [0x41, 0x42, "s"], // integer constants
  [0x43, 0x43, "b".repeat(4)],
  [0x44, 0x44, "b".repeat(8)],
];
const PREFIXED = {
  // Bulk memory
  0xfc: [
    [8, 8, "uu"],
    [9, 9, "u"],
    [10, 10, "uu"],
    [11, 11, "u"],
  ],
  // SIMD
  0xfd: [
    [0, 11, "uu"],
    [12, 13, "b".repeat(16)],
    [21, 34, "b"],
    [84, 91, "uub"],
    [92, 93, "uu"],
  ],
  // Atomics
  0xfe: [
    [3, 3, "b"],
    [0, 0x4e, "uu"],
  ],
};

function unsigned(value) {
  return value < 128 ? [value] : [(value & 127) | 128, ...unsigned(value >>> 7)];
}

class Reader {
  at = 0;

  constructor(bytes) {
    this.bytes = bytes;
  }

  get isDone() {
    return this.at >= this.bytes.length;
  }

  take(count) {
    return this.bytes.subarray(this.at, (this.at += count));
  }

  /** A LEB128 in its shortest form. */
  digits(isSigned) {
    const digits = [];
    do {
      digits.push(this.bytes[this.at] & 127);
    } while (this.bytes[this.at++] & 128);
    while (digits.length > 1 && digits.at(-1) === (isSigned && digits.at(-2) & 64 ? 127 : 0)) {
      digits.pop();
    }
    return digits.map((digit, at) => (at < digits.length - 1 ? digit | 128 : digit));
  }

  number() {
    return this.digits(false).reduceRight((value, digit) => value * 128 + (digit & 127), 0);
  }
}

function compactFunction(body) {
  const reader = new Reader(body);
  const out = [];
  const copyNumber = () => {
    const value = reader.number();
    out.push(...unsigned(value));
    return value;
  };
  const copy = (kinds) => {
    for (const kind of kinds) {
      out.push(...(kind === "b" ? reader.take(1) : reader.digits(kind === "s")));
    }
  };
  copy("ub".repeat(copyNumber())); // the locals
  while (!reader.isDone) {
    copy("b");
    const first = out.at(-1);
    const [rows, opcode] = first in PREFIXED ? [PREFIXED[first], copyNumber()] : [PLAIN, first];
    const row = rows.find(([least, most]) => opcode >= least && opcode <= most);
    copy(first === BR_TABLE ? "u".repeat(copyNumber() + 1) : (row?.[2] ?? ""));
  }
  return Buffer.from(out);
}

function withSize(bytes) {
  return Buffer.concat([Buffer.from(unsigned(bytes.length)), bytes]);
}

function compactCode(section) {
  const reader = new Reader(section);
  const count = reader.number();
  const bodies = Array.from({ length: count }, () => compactFunction(reader.take(reader.number())));
  return Buffer.concat([Buffer.from(unsigned(count)), ...bodies.map(withSize)]);
}

export function compact(module) {
  const reader = new Reader(module);
  const parts = [reader.take(HEADER_BYTES)];
  while (!reader.isDone) {
    const id = reader.take(1);
    const section = reader.take(reader.number());
    parts.push(id, withSize(id[0] === CODE_SECTION ? compactCode(section) : section));
  }
  return Buffer.concat(parts);
}
