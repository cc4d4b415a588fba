// Makes a module smaller to download. It shortens the numbers in the code, which the linker pads to
// five bytes to patch them, and puts functions that are alike next to each other.
import { alikeTogether } from "./alike.js";

const Section = { import: 2, function: 3, export: 7, start: 8, element: 9, code: 10 };
const FUNCTION = 0; // as a kind of import or export
const HEADER_BYTES = 8;
const BR_TABLE = 0x0e;

// Each row has a first and a last opcode, and their immediates: "u" and "s" for an unsigned and a
// signed LEB128, "f" for a function's number, and "b" for a byte. Other opcodes have none.
const PLAIN = [
  [0x02, 0x04, "s"], // block, loop, if
  [0x0c, 0x0d, "u"], // br, br_if
  [0x10, 0x10, "f"], // call
  [0x11, 0x11, "uu"], // call_indirect
  [0x20, 0x26, "u"], // locals, globals and tables
  [0x28, 0x3e, "uu"], // loads and stores
  [0x3f, 0x40, "u"], // memory.size, memory.grow
  [0x41, 0x42, "s"], // integer constants
  [0x43, 0x43, "b".repeat(4)],
  [0x44, 0x44, "b".repeat(8)],
  [0xd2, 0xd2, "f"], // ref.func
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

/** Copies numbers in their shortest form. `renumber` gives each function's new number. */
class Copier extends Reader {
  out = [];

  constructor(bytes, renumber) {
    super(bytes);
    this.renumber = renumber;
  }

  copyNumber() {
    const value = this.number();
    this.out.push(...unsigned(value));
    return value;
  }

  copyByte() {
    this.copy("b");
    return this.out.at(-1);
  }

  copy(kinds) {
    for (const kind of kinds) {
      if (kind === "f") {
        this.out.push(...unsigned(this.renumber(this.number())));
      } else {
        this.out.push(...(kind === "b" ? this.take(1) : this.digits(kind === "s")));
      }
    }
  }

  copyEach(copyItem) {
    Array.from({ length: this.copyNumber() }, copyItem);
  }
}

function copyFunction(copier) {
  copier.copyEach(() => copier.copy("ub")); // the locals
  while (!copier.isDone) {
    const first = copier.copyByte();
    const [rows, opcode] =
      first in PREFIXED ? [PREFIXED[first], copier.copyNumber()] : [PLAIN, first];
    const row = rows.find(([least, most]) => opcode >= least && opcode <= most);
    copier.copy(first === BR_TABLE ? "u".repeat(copier.copyNumber() + 1) : (row?.[2] ?? ""));
  }
}

// The sections other than the code that hold functions' numbers.
const COPY_SECTION = {
  [Section.start]: (copier) => copier.copy("f"),
  [Section.export]: (copier) =>
    copier.copyEach(() => {
      copier.copy("b".repeat(copier.copyNumber())); // the name
      copier.copy(copier.copyByte() === FUNCTION ? "f" : "u");
    }),
  [Section.element]: (copier) =>
    copier.copyEach(() => {
      if (copier.copyByte() !== 0) {
        throw new Error("the module has an unknown kind of element segment");
      }
      copier.copy("bsb"); // where in the table it starts
      copier.copyEach(() => copier.copy("f"));
    }),
};

function copied(bytes, copy, renumber) {
  const copier = new Copier(bytes, renumber);
  copy(copier);
  return Buffer.from(copier.out);
}

function withSize(bytes) {
  return Buffer.concat([Buffer.from(unsigned(bytes.length)), bytes]);
}

function readList(section, readItem) {
  const reader = new Reader(section);
  return Array.from({ length: reader.number() }, () => readItem(reader));
}

/** All else that the module imports is its memory, with flags, a least and a greatest size. */
function readImportKind(reader) {
  reader.take(reader.number()); // the two names
  reader.take(reader.number());
  const kind = reader.number();
  Array.from({ length: kind === FUNCTION ? 1 : 3 }, () => reader.number());
  return kind;
}

function writeList(items) {
  return Buffer.concat([Buffer.from(unsigned(items.length)), ...items]);
}

export function compact(module) {
  const reader = new Reader(module);
  const header = reader.take(HEADER_BYTES);
  const sections = [];
  while (!reader.isDone) {
    sections.push({ id: reader.take(1)[0], bytes: reader.take(reader.number()) });
  }
  const [imports, functions, code] = [Section.import, Section.function, Section.code].map((id) =>
    sections.find((section) => section.id === id),
  );
  const types = readList(functions.bytes, (list) => Buffer.from(list.digits(false)));
  const bodies = readList(code.bytes, (list) => list.take(list.number()));
  const imported = readList(imports.bytes, readImportKind).filter(
    (kind) => kind === FUNCTION,
  ).length;
  const order = alikeTogether(bodies);
  const numbers = new Map(order.map((old, at) => [imported + old, imported + at]));
  const renumber = (number) => numbers.get(number) ?? number;
  functions.bytes = writeList(order.map((old) => types[old]));
  code.bytes = writeList(order.map((old) => withSize(copied(bodies[old], copyFunction, renumber))));
  const parts = sections.flatMap(({ id, bytes }) => [
    Buffer.of(id),
    withSize(id in COPY_SECTION ? copied(bytes, COPY_SECTION[id], renumber) : bytes),
  ]);
  return Buffer.concat([header, ...parts]);
}
