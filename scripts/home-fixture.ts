// Makes a small home through a release's own commands, and packs it for test/full/released-homes.test.ts.
// Usage: npm run fixture -- NAME [path/to/tender.cjs]
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { create } from 'tar';
import { packageFile } from '../src/host/package.ts';
import { API_VERSION as apiVersion } from '../src/kinds/names.ts';

const CENTURY = 100 * 365 * 86_400;
const LITTER = /^home\/(ballast|daemon\.log|daemon\.sock|lock)$|-shm$/;

const [name, given = packageFile('dist/tender.cjs')] = process.argv.slice(2);
if (!name) throw new Error('Name the release, as in: npm run fixture -- 0.2.0');
const program = resolve(given);
const dir = mkdtempSync(join(tmpdir(), 'tender-fixture-'));
const packed = join(dir, 'packed');

function tender(args: string, input = ''): string {
  const env = { PATH: process.env.PATH, HOME: dir, TENDER_HOME: join(packed, 'home') };
  return execFileSync(process.execPath, [program, ...args.split(' ')], {
    cwd: packed,
    env,
    input,
    encoding: 'utf8',
  });
}

const ask = (args: string): unknown => JSON.parse(tender(`${args} -o json`));
/** An early release lacks some commands. */
const has = (command: string) => tender('--help').includes(`\n  ${command} `);

function apply(kind: string, object: string, spec: object): void {
  tender('apply --wait -f -', JSON.stringify({ apiVersion, kind, metadata: { name: object }, spec }));
}

const answersTo = (questions: string[]) =>
  Object.fromEntries(questions.map((question) => [question, ask(question)]));

/** Runs a private market, trades in it and leaves it. Returns what the release says of that. */
function visitNetwork(): object {
  tender('up --profile network,bidder --address 127.0.0.1 --shared-kernel trusted');
  tender('run --name outside -- true');
  const answers = answersTo(['whoami', 'usage']);
  tender('up --profile local');
  return answers;
}

/** Returns what the release says of its local market afterwards. */
function fillLocalMarket(): object {
  tender('up --bidders 2');
  const { items } = ask('bidders') as { items: { name: string; did: string }[] };
  tender(`vouch ${items.find((bidder) => bidder.name === 'local-2')?.did} --remove`);
  tender('secret set shop /etc/token=-', 'not a real token');
  if (has('kubeconfig')) tender('kubeconfig');

  tender('run --name passing -- true');
  tender('-n team run --name elsewhere -- true');
  apply('ComputeContract', 'kept', { secretsRef: { path: 'shop' }, ttlSecondsAfterFinished: CENTURY });
  tender('release kept');
  tender('verify kept --export records.json');
  const web = {
    name: 'web',
    state: 'Requested',
    mem: '512M',
    userData: '#!/bin/sh\necho web > /root/role\n',
  };
  apply('Infra', 'shop', { contracts: [web, { ...web, name: 'spare', state: 'Staged' }] });
  tender('release shop/web');

  const questions = [
    'get contracts -A',
    'get infra shop',
    'get requester local',
    'usage',
    'bidders',
    'secret list',
  ];
  return answersTo(has('kubeconfig') ? [...questions, 'kubeconfig list'] : questions);
}

function refuseTracesOfThisHost(paths: string[]): void {
  // A very short host name would be found by chance.
  const traces = [dir, packageFile(''), resolve(program, '../..'), hostname()].filter(
    ({ length }) => length > 5,
  );
  for (const path of paths) {
    const bytes = readFileSync(join(packed, path));
    const content = path.endsWith('.gz') ? gunzipSync(bytes) : bytes;
    const found = traces.find((trace) => content.includes(trace));
    if (found) throw new Error(`${path} holds "${found}", which is this host's`);
  }
}

mkdirSync(packed);
try {
  try {
    const network = has('invite') ? visitNetwork() : undefined;
    const said = { network, local: fillLocalMarket(), hasBackup: has('backup'), madeAt: new Date() };
    writeFileSync(join(packed, 'said.json'), JSON.stringify(said));
  } finally {
    tender('down --release');
  }
  // Written last, so that the setting takes effect only if a later release reads the file.
  writeFileSync(join(packed, 'home/config.yaml'), 'maxGuests: 7\n');
  if (has('backup')) tender('backup backup.tar.gz');

  const paths = readdirSync(packed, { recursive: true, encoding: 'utf8' }).filter(
    (path) => !LITTER.test(path),
  );
  refuseTracesOfThisHost(paths.filter((path) => statSync(join(packed, path)).isFile()));
  const archive = await create(
    { cwd: packed, portable: true, noDirRecurse: true },
    paths.toSorted(),
  ).concat();
  writeFileSync(packageFile(`test/fixtures/homes/${name}.tar.gz`), gzipSync(archive, { level: 9 }), {
    flag: 'wx',
  });
} finally {
  rmSync(dir, { recursive: true, force: true });
}
