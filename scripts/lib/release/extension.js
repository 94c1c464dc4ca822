// extension.js ID ARCH STAGE REPOSITORY VERSION TASK-IDS: lays out one architecture's ci-guards or ci-guards-extras for tfx.
'use strict';

const { createHash } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');

const binaries = require('../../../tasks/binaries.js');

const [extension, architecture, stage, repository, version, taskIds] = process.argv.slice(2);
const publisher = repository.replace(/\/$/, '').split('/').slice(-2)[0];
// An organisation with both kinds of agent installs both extensions, so their names differ.
const suffix = architecture === 'x86_64' ? '' : 'Arm64';
// These fill the first extension, and a published task cannot move. All later ones go into the second.
const FIRST_TASKS = [
  'ApproveGate', 'DispatchSlurm', 'GateTier', 'InspectJobs', 'PinCheck',
  'ReclaimGpuQuota', 'ReclaimRunner', 'ReclaimSlurmJobs', 'RunPhase', 'WaitSsh',
];

/** @type {(task: string) => boolean} */
const belongs = (task) => FIRST_TASKS.includes(task) === (extension === 'ci-guards');
/** @type {(file: string) => any} */
const readJson = (file) => JSON.parse(fs.readFileSync(file, 'utf8'));
/** @type {(file: string, value: unknown) => void} */
const writeJson = (file, value) => fs.writeFileSync(file, `${JSON.stringify(value, null, 2)}\n`);

/**
 * The Marketplace refuses a task id that another extension has. This is a UUID of version 5.
 * @param {string} id
 * @returns {string}
 */
function ownId(id) {
  if (!suffix && (publisher === 'org' || taskIds === 'as-committed')) return id;
  const namespace = Buffer.from(id.replace(/-/g, ''), 'hex');
  const bytes = createHash('sha1').update(namespace).update(`${publisher.toLowerCase()}/${architecture}`).digest();
  bytes[6] = (bytes[6] & 0x0f) | 0x50;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toString('hex').replace(/(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}

/**
 * The other guards that this one copies to a remote machine.
 * @param {string} guard
 * @returns {string[]}
 */
function carriedBy(guard) {
  if (guard !== 'dispatch-slurm') return [];
  return fs.readFileSync('src/guards/dispatch-slurm/carried.txt', 'utf8').trim().split(/\s+/);
}

/**
 * Each task is downloaded alone, so each carries the handler and its own binaries.
 * @param {string} guard
 * @param {string} name
 * @returns {Promise<void>}
 */
async function stageTask(guard, name) {
  const folder = path.join(stage, name + suffix);
  const task = readJson(`tasks/${name}/task.json`);
  const [Major, Minor, Patch] = version.split('.').map(Number);
  fs.mkdirSync(folder, { recursive: true });
  writeJson(path.join(folder, 'task.json'), {
    ...task,
    id: ownId(task.id),
    name: name + suffix,
    friendlyName: task.friendlyName + (suffix && ` (${suffix})`),
    helpUrl: `${repository}/blob/main/docs/${guard}.md`,
    version: { Major, Minor, Patch },
  });
  for (const file of ['handler.js', 'binaries.js', 'filters.js']) fs.copyFileSync(`tasks/${file}`, path.join(folder, file));
  const files = [guard, ...carriedBy(guard)].map((carried) => `dist/${carried}-${architecture}-linux`);
  fs.writeFileSync(path.join(folder, `binaries-${architecture}-linux.br`), await binaries.pack(files));
}

const manifest = readJson('tasks/vss-extension.json');
manifest.id = manifest.name = extension;
manifest.contributions = manifest.contributions.filter((/** @type {any} */ it) => belongs(it.properties.name));
manifest.files = manifest.files.filter((/** @type {any} */ it) => belongs(it.path));
fs.mkdirSync(stage, { recursive: true });
for (const { id, properties } of manifest.contributions) {
  // The tasks are compressed side by side. Node waits for them, and exits 1 if one fails.
  stageTask(id, properties.name);
  properties.name += suffix;
}
const overview = fs.readFileSync('tasks/overview.md', 'utf8').replaceAll(manifest.repository.uri, repository);
fs.writeFileSync(path.join(stage, 'overview.md'), overview.replace(/\b([A-Z]\w+)@/g, `$1${suffix}@`));
fs.copyFileSync('tasks/icon.png', path.join(stage, 'icon.png'));
for (const file of manifest.files) file.path += suffix;
manifest.files.push({ path: 'NOTICES', contentType: 'text/plain' });
manifest.id += suffix && `-${suffix.toLowerCase()}`;
manifest.name += suffix && ` (${suffix})`;
manifest.repository.uri = repository;
writeJson(path.join(stage, 'vss-extension.json'), { ...manifest, publisher, version });
