// The archive in which a task carries its binaries. `scripts/release` packs it, and the handler
// unpacks it. It is one brotli stream, so that code which the binaries share is stored once: a line
// of JSON that lists the files, and then their filtered bytes.
'use strict';

const { createHash, randomUUID } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');
const { promisify } = require('node:util');
const zlib = require('node:zlib');

const filters = require('./filters.js');

/** @typedef {{ version: number, files: { name: string, size: number, sha256: string, parts: filters.Part[] }[] }} Listing */

const VERSION = 2;
const MOST_BYTES = 1 << 28;

/** @type {(bytes: Buffer) => string} */
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

/**
 * @param {string[]} files The task's own guard comes first.
 * @returns {Promise<Buffer>}
 */
function pack(files) {
  const contents = files.map((file) => fs.readFileSync(file));
  /** @type {Listing} */
  const listing = {
    version: VERSION,
    files: contents.map((bytes, n) => {
      const file = { name: path.basename(files[n]), size: bytes.length, sha256: sha256(bytes), parts: filters.partsOf(bytes) };
      filters.apply(bytes, file.parts, false);
      return file;
    }),
  };
  const { BROTLI_PARAM_LGWIN, BROTLI_MAX_WINDOW_BITS } = zlib.constants;
  return promisify(zlib.brotliCompress)(Buffer.concat([Buffer.from(`${JSON.stringify(listing)}\n`), ...contents]), {
    params: { [BROTLI_PARAM_LGWIN]: BROTLI_MAX_WINDOW_BITS },
  });
}

/**
 * Throws unless every file is intact.
 * @param {string} archive
 * @returns {{ name: string, bytes: Buffer }[]}
 */
function read(archive) {
  const whole = zlib.brotliDecompressSync(fs.readFileSync(archive), { chunkSize: 1 << 20, maxOutputLength: MOST_BYTES });
  let end = whole.indexOf('\n') + 1;
  /** @type {Listing} */
  const listing = JSON.parse(whole.toString('utf8', 0, end));
  if (listing.version !== VERSION) throw new Error(`its format is version ${listing.version}, not ${VERSION}`);
  return listing.files.map((file) => {
    const bytes = whole.subarray(end, (end += file.size));
    filters.apply(bytes, file.parts, true);
    if (sha256(bytes) !== file.sha256) throw new Error(`${file.name} does not match its checksum`);
    return { name: path.basename(file.name), bytes };
  });
}

/**
 * Each file appears whole or not at all, and the task's own guard appears last. So a later step
 * that finds the guard can rely on all of them.
 * @param {{ name: string, bytes: Buffer }[]} files
 * @param {string} folder
 * @returns {void}
 */
function write(files, folder) {
  for (const { name, bytes } of [...files].reverse()) {
    const draft = path.join(folder, `${name}.${randomUUID()}`);
    const descriptor = fs.openSync(draft, 'wx');
    try {
      try {
        fs.writeFileSync(descriptor, bytes);
        fs.fchmodSync(descriptor, 0o755);
        fs.fsyncSync(descriptor);
      } finally {
        // Before the rename: another step cannot start a file that is still open for writing.
        fs.closeSync(descriptor);
      }
      fs.renameSync(draft, path.join(folder, name));
    } finally {
      fs.rmSync(draft, { force: true });
    }
  }
}

module.exports = { pack, read, write };
