import { execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { vi } from 'vitest';
import { shortHash } from '../../../src/host/hash.ts';
import { cacheDir, makeCacheFolder } from '../../../src/host/install/ensure.ts';
import { findProgram } from '../../../src/host/programs.ts';
import { tryLock } from '../../../src/store/lock.ts';
import { issue, newKey } from '../../../src/vault/certificates.ts';
import { selfSign } from '../../../src/vault/x509.ts';
import { conda, installNode } from '../../support/conda.ts';
import { canTest } from '../../support/guests.ts';
import { scratch } from '../../support/scratch.ts';

const NODE = 22;
const here = (name) => join(import.meta.dirname, name);
const recipe = `nodejs=${NODE}${readFileSync(here('package-lock.json'))}`;
const folder = join(cacheDir(), 'peers', shortHash(recipe, 12));
const isInstalled = () => existsSync(join(folder, 'installed'));

export function canRunBluesky() {
  return canTest([
    ...(isInstalled() || conda ? [] : ['micromamba']),
    ...(findProgram('chromium') ? [] : ['chromium']),
  ]);
}

/** Node from conda-forge, the packages, and SQLite built against that Node. It takes a minute or two, once. */
export async function installBluesky() {
  makeCacheFolder(dirname(folder));
  // Test files run side by side, and only one may build.
  await vi.waitUntil(() => isInstalled() || tryLock(`${folder}.lock`), { timeout: 900_000, interval: 500 });
  if (isInstalled()) return;
  rmSync(folder, { recursive: true, force: true });
  makeCacheFolder(folder);
  const node = join(folder, 'node');
  const env = { ...process.env, PATH: `${node}/bin:${process.env.PATH}` };
  const run = (program, args, cwd = folder) =>
    execFileSync(program, args, { cwd, env, stdio: ['ignore', 2, 2] });
  installNode(NODE, node);
  for (const name of ['package.json', 'package-lock.json']) copyFileSync(here(name), join(folder, name));
  run('npm', ['ci', '--prefix', folder, '--ignore-scripts', '--no-audit', '--no-fund']);
  // Optimising SQLite would take minutes.
  Object.assign(env, { npm_config_nodedir: node, CFLAGS: '-O0', CXXFLAGS: '-O0' });
  const gyp = join(node, 'lib/node_modules/npm/node_modules/node-gyp/bin/node-gyp.js');
  run(
    'node',
    [gyp, 'rebuild', '--release', `--nodedir=${node}`],
    join(folder, 'node_modules/better-sqlite3'),
  );
  writeFileSync(join(folder, 'installed'), '');
}

/** Bluesky's PDS and PLC on a test host, until the test ends. */
export async function startBluesky(host) {
  const dir = scratch();
  const key = newKey();
  const ca = { key, cert: await selfSign('test', key, Date.now()) };
  const own = await issue(ca, { name: 'pds', uses: ['serverAuth'], hosts: [host.address] }, Date.now());
  for (const [name, pem] of Object.entries({ ...own, ca: ca.cert }))
    writeFileSync(join(dir, `${name}.pem`), pem);
  copyFileSync(here('serve.mjs'), join(folder, 'serve.mjs'));
  const server = host.start([join(folder, 'node/bin/node'), join(folder, 'serve.mjs'), dir, host.address], {
    env: { PATH: process.env.PATH, NODE_EXTRA_CA_CERTS: join(dir, 'ca.pem') },
  });
  await Promise.race([server.said('ready'), server.then(({ stderr }) => Promise.reject(new Error(stderr)))]);

  async function call(nsid, body, token) {
    const headers = {
      'content-type': 'application/json',
      ...(token && { authorization: `Bearer ${token}` }),
    };
    const options = {
      socketPath: join(dir, 'pds.sock'),
      path: `/xrpc/${nsid}`,
      method: body ? 'POST' : 'GET',
      headers,
    };
    const reply = await new Promise((resolve, reject) =>
      request(options, resolve).on('error', reject).end(JSON.stringify(body)),
    );
    const said = await text(reply);
    if (reply.statusCode !== 200) throw new Error(`${nsid}: ${said}`);
    return said && JSON.parse(said);
  }

  async function newAccount(name) {
    const [handle, password] = [`${name}.test`, `the password of ${name}`];
    const { did, accessJwt } = await call('com.atproto.server.createAccount', {
      handle,
      password,
      email: `${name}@mail.test`,
    });
    return { did, handle, password, call: (nsid, body) => call(nsid, body, accessJwt) };
  }

  return {
    pdsUrl: `https://${host.address}`,
    plcUrl: `https://${host.address}:2582`,
    ca: ca.cert,
    certificateFor: (name) => issue(ca, { name, uses: ['serverAuth'], hosts: [name] }, Date.now()),
    caFile: join(dir, 'ca.pem'),
    newAccount,
  };
}
