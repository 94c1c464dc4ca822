// Rewrites a binary so that brotli finds more that repeats. Machine code names a function by its
// distance, which differs at each call, and the linker's tables count upwards.
'use strict';

/** @typedef {{ filter: 'x86' | 'arm' | 'pairs' | 'frames', start: number, end: number }} Part */
/** @typedef {(bytes: Buffer, undo: boolean) => void} Filter Works in place, and on any bytes. */

/** The opcodes that often take an operand relative to the instruction: lea, mov, call and SSE's loads. */
const TAKES_AN_ADDRESS = new Uint8Array(256);
for (const opcode of [0x8d, 0x8b, 0xff, 0x10, 0x28, 0x6f]) TAKES_AN_ADDRESS[opcode] = 1;

/**
 * Moves the 32-bit distances to the end, the last one first, and turns those of calls and data into addresses.
 * @type {Filter}
 */
function x86(bytes, undo) {
  const source = Buffer.from(bytes);
  const [code, packed] = undo ? [bytes, source] : [source, bytes];
  let [at, front, back, before] = [0, 0, bytes.length, 0];
  while (front < back) {
    const byte = undo ? (code[at++] = packed[front++]) : (packed[front++] = code[at++]);
    const isFar = byte === 0xe8 || ((byte & 0xc7) === 5 && TAKES_AN_ADDRESS[before]);
    const isJump = byte === 0xe9 || (before === 0x0f && byte >> 4 === 8);
    before = byte;
    if (!(isFar || isJump) || back - front < 4) continue;
    const base = isFar ? at : 0;
    back -= 4;
    if (undo) code.writeInt32LE((packed.readInt32BE(back) - base) | 0, at);
    else packed.writeInt32BE((code.readInt32LE(at) + base) | 0, back);
    at += 4;
  }
}

/**
 * Turns the distance in each `bl` into an address.
 * @type {Filter}
 */
function arm(bytes, undo) {
  for (let at = 0; at + 4 <= bytes.length; at += 4) {
    const word = bytes.readUInt32LE(at);
    if (word >>> 26 === 0x25) bytes.writeInt32LE(0x94000000 | ((word + (undo ? -at : at) / 4) & 0x03ffffff), at);
  }
}

/**
 * Replaces each pair of numbers by its difference from the pair before.
 * @type {Filter}
 */
function pairs(bytes, undo) {
  const plain = undo ? bytes : Buffer.from(bytes);
  for (let at = 8; at + 4 <= bytes.length; at += 4) {
    bytes.writeInt32LE((bytes.readInt32LE(at) + (undo ? 1 : -1) * plain.readInt32LE(at - 8)) | 0, at);
  }
}

/**
 * In each record of unwinding information, replaces the two distances by what they lead to: the
 * shared record, and the function as seen from the end of the one before.
 * @type {Filter}
 */
function frames(bytes, undo) {
  let end = 0;
  for (let at = 0; at + 16 <= bytes.length; at += Math.max(16, 4 + bytes.readUInt32LE(at))) {
    bytes.writeInt32LE((at - bytes.readInt32LE(at + 4)) | 0, at + 4);
    const old = bytes.readInt32LE(at + 8);
    const now = (undo ? old - at + end : old + at - end) | 0;
    bytes.writeInt32LE(now, at + 8);
    end = ((undo ? now : old) + at + bytes.readInt32LE(at + 12)) | 0;
  }
}

const FILTERS = { x86, arm, pairs, frames };

/**
 * The sections that a filter suits. A file that is not a 64-bit ELF has none.
 * @param {Buffer} elf
 * @returns {Part[]}
 */
function partsOf(elf) {
  if (elf.toString('latin1', 0, 6) !== '\x7fELF\x02\x01') return [];
  /** @type {Record<string, Part['filter'] | undefined>} */
  const byName = { '.text': elf.readUInt16LE(18) === 183 ? 'arm' : 'x86', '.eh_frame_hdr': 'pairs', '.eh_frame': 'frames' };
  const sections = Array.from({ length: elf.readUInt16LE(60) }, (_, n) => {
    const [name, start, size] = [0, 24, 32].map((field) => elf.readUInt32LE(elf.readUInt32LE(40) + 64 * n + field));
    return { name, start, end: start + size };
  });
  return sections.flatMap(({ name, start, end }) => {
    const at = sections[elf.readUInt16LE(62)].start + name;
    const filter = byName[elf.toString('latin1', at, elf.indexOf(0, at))];
    return filter ? [{ filter, start, end }] : [];
  });
}

/** @type {(bytes: Buffer, parts: Part[], undo: boolean) => void} */
function apply(bytes, parts, undo) {
  for (const { filter, start, end } of parts) FILTERS[filter](bytes.subarray(start, end), undo);
}

module.exports = { partsOf, apply };
