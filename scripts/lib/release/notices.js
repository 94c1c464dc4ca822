// Prints the licence texts of the crates that are linked into the guards, each text once.
'use strict';

const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');

/** @typedef {{ name: string, version: string, license: string, source: string | null, manifest_path: string }} Package */

/** @type {(...words: string[]) => string} */
const cargo = (...words) => execFileSync('cargo', [...words, '--locked'], { encoding: 'utf8', maxBuffer: 1 << 26 });

const PLATFORM = 'x86_64-unknown-linux-gnu';
const guards = fs.readdirSync('src/guards').map((guard) => `--package=${guard}`);
const tree = cargo('tree', ...guards, '--edges=normal,no-proc-macro', '--prefix=none', `--target=${PLATFORM}`);
const linked = new Set(tree.split('\n').map((line) => line.split(' ', 2).join(' ')));
/** @type {Package[]} */
const packages = JSON.parse(cargo('metadata', '--format-version=1', `--filter-platform=${PLATFORM}`)).packages;

/** @type {Map<string, string[]>} */
const cratesByText = new Map();
for (const crate of packages.filter(({ name, version, source }) => source && linked.has(`${name} v${version}`))) {
  const folder = path.dirname(crate.manifest_path);
  const files = fs.readdirSync(folder).sort().filter((name) => /^(licen[cs]e|copying|notice|unlicense)/i.test(name));
  const texts = files.map((name) => path.join(folder, name)).filter((file) => fs.statSync(file).isFile());
  for (const text of texts.length ? texts.map((file) => fs.readFileSync(file, 'utf8').trim()) : [crate.license]) {
    cratesByText.set(text, [...(cratesByText.get(text) ?? []), `${crate.name} ${crate.version}`]);
  }
}
for (const [text, crates] of cratesByText) console.log(`==== ${crates.join(', ')}\n\n${text}\n`);
