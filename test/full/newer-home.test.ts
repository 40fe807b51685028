import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { chmodSync, lstatSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { scratch } from '../support/scratch.ts';
import { checkout, newUser } from '../support/tender.ts';

const DATABASES = [
  'store.db',
  'vault/secrets.db',
  ...['Plc-local/plc', 'Pds-local/pds', 'Relay-local/relay'].map((name) => `components/default/${name}.db`),
];
const JSON_FILES = [
  'market.json',
  'store.json',
  'vault.json',
  'kubectl.json',
  'replica.json',
  'components/Pds.port',
  'components/restored.json',
  'components/default/Bidder-local-1/cursors.json',
  'components/default/IngressProxy-market/registrations.json',
  'machines/guest/process.json',
  'clusters/one/etcd.process',
  'clusters/one/ports.json',
];

/** Every name, byte, mode and time of change. */
function fingerprint(dir) {
  return ['', ...readdirSync(dir, { recursive: true }).toSorted()].map((path) => {
    const stats = lstatSync(join(dir, path));
    const hash =
      stats.isFile() &&
      createHash('sha256')
        .update(readFileSync(join(dir, path)))
        .digest('hex');
    return `${path} ${stats.mode} ${stats.mtimeMs} ${stats.ctimeMs} ${hash}`;
  });
}

/** In a process that is then killed, so that without a checkpoint the new version is in the write-ahead log alone. */
function migrate(file, then = '') {
  const script = `const db = new (require('libsql'))(process.argv[1]);
    db.exec('PRAGMA user_version = ' + (db.prepare('PRAGMA user_version').get().user_version + 1) + '; ${then}');
    process.kill(process.pid, 'SIGKILL')`;
  expect(spawnSync(process.execPath, ['-e', script, file], { cwd: checkout }).signal).toBe('SIGKILL');
}

function writeNewer(file, text = '{"version": 2}') {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text);
}

test('whichever file of a home is from a newer release, no command changes one byte of the home', async () => {
  const user = newUser();
  await user.ok('run -- true');
  await user.ok('backup good.tar.gz');
  // A crash leaves logs to replay and a socket to remove, and the rest would be made or mended too.
  await user.killDaemon();
  for (const name of ['lock', 'daemon.log', 'ballast']) rmSync(join(user.home, name), { force: true });
  chmodSync(user.home, 0o750);

  const cases = [
    ...DATABASES.map((name) => [name, (file) => migrate(file)]),
    ...DATABASES.map((name) => [name, (file) => migrate(file, 'PRAGMA wal_checkpoint(TRUNCATE)')]),
    ...JSON_FILES.map((name) => [name, writeNewer]),
    ['vault/key', (file) => writeNewer(file, 'tender-vault-key-2:abc\n')],
  ];
  const others = [
    'up --foreground',
    'run -- true',
    'get contracts',
    'down',
    'backup',
    'restore --replace good.tar.gz',
    'config --write',
    'prune --dry-run',
  ];
  for (const [index, [name, makeNewer]] of cases.entries()) {
    const home = join(scratch(), 'home');
    execFileSync('cp', ['-a', user.home, home]);
    makeNewer(join(home, name));
    const before = fingerprint(home);
    const env = { TENDER_HOME: home };
    for (const args of ['up', ...(index === 0 ? others : [])]) {
      const { code, stderr } = await user.tender(args, { env });
      expect(stderr, args).toContain(`${join(home, name)} was written by a newer Tender`);
      expect(code).not.toBe(0);
    }
    if (index === 0) await user.exec([process.execPath, join(checkout, 'dist/daemon.cjs')], { env });
    expect(fingerprint(home), name).toEqual(before);
  }
  expect(readdirSync(user.cwd)).toEqual(['good.tar.gz']);
  await user.ok('run -- true');
});
