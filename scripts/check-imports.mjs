// Imports point down this list. The linter refuses cycles between files.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const LAYERS = [
  ['cli'],
  ['client'],
  ['daemon'],
  ['backup'],
  ['gateway'],
  ['explain', 'manifests'],
  ['clusters'],
  ['infra'],
  ['requester', 'bidder'],
  ['machines'],
  ['market'],
  ['atproto'],
  ['components'],
  ['apiserver'],
  ['control'],
  ['vault'],
  ['store', 'net'],
  ['kinds'],
  ['host'],
];

/** Downward, and still not allowed. */
const BARRED = { cli: ['daemon'], client: ['daemon'], market: ['store', 'control'] };

/** Each side of a contract keeps to its own objects. */
const FOREIGN_KINDS = {
  requester: /^kinds\/(bid|compute-vm|machine|state-sync)\.ts$/,
  bidder: /^kinds\/(compute-contract|contract-phase)\.ts$/,
};

const depthOf = (folder) => LAYERS.findIndex((layer) => layer.includes(folder));

function faultOf(file, target) {
  const [[from], [to]] = [file.split('/'), target.split('/')];
  if (depthOf(from) < 0) return `src/${from} has no place in the list of layers`;
  if (from === to) return undefined;
  if (depthOf(to) <= depthOf(from)) return `${from} may not import ${to}, which is not below it`;
  if (BARRED[from]?.includes(to) || FOREIGN_KINDS[from]?.test(target))
    return `${from} may not import ${target}`;
}

const src = process.argv[2] ?? join(import.meta.dirname, '../src');
const faults = readdirSync(src, { recursive: true })
  .filter((file) => file.endsWith('.ts') && !file.endsWith('.test.ts'))
  .flatMap((file) =>
    [...readFileSync(join(src, file), 'utf8').matchAll(/(?:from|import)\s*\(?'(\.[^']+)'/g)]
      .map(([, path]) => faultOf(file, join(dirname(file), path)))
      .flatMap((fault) => (fault ? `src/${file}: ${fault}` : [])),
  );

for (const fault of faults) console.error(fault);
process.exitCode = faults.length > 0 ? 1 : 0;
