// The set-up of the project `scaled`: it runs a file's tests with each home on a real kube-apiserver and Vault,
// holding the rights that `tender manifests` and `tender vault policy` print, and no others.
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished } from 'vitest';
import { empty, startInstalled } from './kube-home.ts';
import { checkout, newHomes } from './tender.ts';
import { startVault } from './vault-server.ts';

let kube, vault, chosen;

beforeAll(async () => {
  kube = await startInstalled();
  vault = await startVault();
  const home = join(kube.dir, 'home');
  const tender = (...args) =>
    promisify(execFile)(process.execPath, [join(checkout, 'dist/tender.cjs'), ...args], {
      env: { PATH: process.env.PATH, TENDER_HOME: home },
    });
  await tender('up', '--kubeconfig', kube.account, ...(await vault.flags()));
  await tender('down');
  const read = (name) => JSON.parse(readFileSync(join(home, name), 'utf8'));
  chosen = { store: read('store.json'), vault: read('vault.json') };
}, 600_000);

afterAll(() => Promise.all([kube?.stop(), vault?.close()]));

beforeEach(async () => {
  await empty(kube);
  for (const path of await secretPaths()) await vault.call('DELETE', `secret/metadata/${path}`);
  let homes = 0;
  newHomes.prepare = (home) => {
    if (++homes > 1) throw new Error('the homes of one test would share their objects');
    prepare(home);
  };
});

/** Each file is a copy, since the home may be another user's. */
function prepare(home) {
  const write = (path, value) => (
    writeFileSync(path, typeof value === 'string' ? value : JSON.stringify(value)),
    path
  );
  const cluster = { 'certificate-authority': undefined, 'certificate-authority-data': btoa(kube.tls.ca) };
  const copy = (file, name) => write(join(dirname(home), name), readFileSync(file, 'utf8'));
  const kubeconfig = copy(kube.kubeconfigFor({ token: kube.token }, cluster), 'kubeconfig');
  const server = { ...chosen.vault.server, tokenFile: copy(chosen.vault.server.tokenFile, 'token') };
  mkdirSync(home, 0o700);
  write(join(home, 'store.json'), { ...chosen.store, kubeconfig });
  write(join(home, 'vault.json'), { ...chosen.vault, server });

  onTestFinished(() => {
    expect(['store.db', 'vault'].filter((name) => existsSync(join(home, name)))).toEqual([]);
    // A denial that is only logged, as that of an event is, would fail no test.
    const log = existsSync(join(home, 'daemon.log')) ? readFileSync(join(home, 'daemon.log'), 'utf8') : '';
    expect(log.match(/.*system:serviceaccount:tender-system.*/g)).toBeNull();
  });
}

/** Every secret but the mark by which a home knows its vault. */
async function secretPaths(folder = 'tender/') {
  const { keys = [] } = (await vault.call('LIST', `secret/metadata/${folder}`))?.data ?? {};
  const paths = keys.map((key) =>
    key.endsWith('/') ? secretPaths(folder + key) : folder === 'tender/' ? [] : folder + key,
  );
  return (await Promise.all(paths)).flat();
}
