import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename, dirname, join } from 'node:path';
import { create } from 'tar';
import { expect, onTestFinished, test, vi } from 'vitest';
import { scratch } from '../../../test/support/scratch.ts';
import { sha256 } from '../hash.ts';
import { bundleOf } from './catalog.ts';
import { ensureProgram, locateProgram } from './ensure.ts';
import { install } from './install.ts';

// The real search also looks in the sbin folders, where this host may have the programs.
vi.mock('../programs.ts', async (original) => {
  const real = await original();
  const findProgram = (name) => [join(process.env.PATH, name)].find(real.isProgram);
  return { ...real, findProgram };
});

const ARCH = process.arch === 'x64' ? 'amd64' : process.arch;
const WORKS = '#!/bin/sh\n';

function script(file, body = '') {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, `${WORKS}PATH=/usr/bin:/bin\n${body}`, { mode: 0o755 });
  return file;
}

/** An empty PATH and cache, and a mirror that serves `files` by their last name. */
async function host() {
  const dir = scratch();
  const [files, requests] = [new Map(), []];
  const server = createServer(async ({ url }, response) => {
    requests.push(url);
    const body = await files.get(basename(url));
    response.writeHead(body ? 200 : 404).end(body);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  vi.stubEnv('PATH', join(dir, 'bin'));
  vi.stubEnv('TENDER_CACHE', join(dir, 'cache'));
  vi.stubEnv('TENDER_RELEASE_MIRROR', `http://127.0.0.1:${server.address().port}`);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    server.close().closeAllConnections();
  });
  const programs = join(dir, 'cache', 'programs', `linux-${process.arch}`);
  const offerRunc = (content = WORKS) => {
    files.set(`runc.${ARCH}`, content);
    const sums = `${'0'.repeat(64)}  runc.tar.xz\n${sha256(content).toString('hex')}  runc.${ARCH}`;
    files.set('runc.sha256sum', `-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n${sums}\n`);
  };
  const onPath = (name, body) => script(join(dir, 'bin', name), body);
  return { dir, files, requests, programs, offerRunc, onPath, installed: () => readdirSync(programs) };
}

test('a setting comes before PATH, and PATH before the cache', async () => {
  const { dir, programs, onPath, requests } = await host();
  expect(locateProgram('kube-apiserver')).toBeUndefined();
  const cached = script(join(programs, 'kubernetes-1.34', 'kube-apiserver'));
  expect(await ensureProgram('kube-apiserver')).toBe(cached);
  const found = onPath('kube-apiserver');
  expect(locateProgram('kube-apiserver')).toBe(found);
  vi.stubEnv('TENDER_KUBE_APISERVER', join(dir, 'mine'));
  expect(() => locateProgram('kube-apiserver')).toThrow(/TENDER_KUBE_APISERVER is .*not a program/);
  const mine = script(join(dir, 'mine'));
  expect(locateProgram('kube-apiserver')).toBe(mine);
  expect(requests).toEqual([]);
});

test('a namesake on PATH is not taken for a plugin', async () => {
  const other = (await host()).onPath('ptp');
  expect(locateProgram('ptp')).not.toBe(other);
});

test.each([
  ['etcd', `etcd-v3.5.24-linux-${ARCH}/`],
  ['containerd', 'bin/'],
  ['ptp', './'],
])("the release of %s gives its bundle's programs and nothing else", async (name, prefix) => {
  const { dir, files, programs } = await host();
  const bundle = bundleOf(name);
  const paths = [...bundle.programs, 'extra'].map((program) => prefix + program);
  for (const path of paths) script(join(dir, 'release', path));
  const archive = await create({ gzip: true, cwd: join(dir, 'release') }, paths).concat();
  const [{ url, checksums }] = bundle.release(ARCH);
  files.set(basename(url), archive);
  files.set(basename(checksums), `${sha256(archive).toString('hex')}  ${basename(url)}\n`);
  await install(bundle, join(programs, name), { signal: new AbortController().signal, onProgress() {} });
  expect(readdirSync(join(programs, name))).toEqual(bundle.programs.toSorted());
});

test("Deno's release is a zip", async () => {
  const { files, programs } = await host();
  // Made by Python's zipfile: README, stored, and deno, deflated.
  const archive = Buffer.from(
    'UEsDBBQAAAAAANNzmV2DFtyMAQAAAAEAAAAGAAAAUkVBRE1FeFBLAwQUAAAACADTc5ldHZ37BAwAAAAKAAAABAAAAGRlbm9T' +
      'VtRPyszTL87gAgBQSwECFAMUAAAAAADTc5ldgxbcjAEAAAABAAAABgAAAAAAAAAAAAAAgAEAAAAAUkVBRE1FUEsBAhQDFAAA' +
      'AAgA03OZXR2d+wQMAAAACgAAAAQAAAAAAAAAAAAAAIABJQAAAGRlbm9QSwUGAAAAAAIAAgBmAAAAUwAAAAAA',
    'base64',
  );
  const [{ url, checksums }] = bundleOf('deno').release(ARCH);
  files.set(basename(url), archive);
  files.set(basename(checksums), `${sha256(archive).toString('hex')}  ${basename(url)}\n`);
  expect(readFileSync(await ensureProgram('deno'), 'utf8')).toBe(WORKS);
  expect(readdirSync(join(programs, 'deno-2'))).toEqual(['deno']);
});

test('calls at once share one install, and a deleted program comes back', async () => {
  const { files, requests } = await host();
  for (const name of bundleOf('kubelet').programs)
    files.set(name, WORKS).set(`${name}.sha256`, sha256(WORKS).toString('hex'));
  const onProgress = vi.fn();
  const [kubelet] = await Promise.all([ensureProgram('kubelet'), ensureProgram('kubectl', { onProgress })]);
  expect(requests).toHaveLength(files.size);
  expect(requests).toContain(`/dl.k8s.io/release/v1.34.3/bin/linux/${ARCH}/kubelet`);
  expect(onProgress).toHaveBeenCalledWith('Downloading kubectl');
  rmSync(kubelet);
  expect(existsSync(await ensureProgram('kubelet'))).toBe(true);
});

test('rivals that share only the cache all succeed, and clear away an old draft', async () => {
  const { offerRunc, programs, installed } = await host();
  offerRunc();
  utimesSync(dirname(script(join(programs, '.draft-killed', 'part'))), 0, 0);
  const options = { signal: new AbortController().signal, onProgress() {} };
  await Promise.all([1, 2, 3].map(() => install(bundleOf('runc'), join(programs, 'runc'), options)));
  expect(installed()).toEqual(['runc']);
});

test('a download that does not match its checksum is never run or kept', async () => {
  const { dir, offerRunc, files, installed } = await host();
  offerRunc();
  files.set(`runc.${ARCH}`, `${WORKS}: > ${dir}/ran`);
  await expect(ensureProgram('runc')).rejects.toMatchObject({
    message: expect.stringContaining('does not match its published checksum'),
    next: expect.stringMatching(/TENDER_RUNC.*tender doctor --fix/),
  });
  expect([installed(), existsSync(join(dir, 'ran'))]).toEqual([[], false]);
  offerRunc();
  expect(readFileSync(await ensureProgram('runc'), 'utf8')).toBe(WORKS);
});

test('a missing library is named with the command that installs it', async () => {
  const complaint = 'runc: error while loading shared libraries: libseccomp.so.2: cannot open';
  (await host()).offerRunc(`${WORKS}echo '${complaint}' >&2; exit 127`);
  await expect(ensureProgram('runc')).rejects.toMatchObject({
    message: expect.stringContaining('needs the library libseccomp.so.2'),
    next: expect.stringContaining('sudo apt-get install libseccomp2'),
  });
});

test('an install stops, and leaves nothing, only when every caller has given up', async () => {
  const { offerRunc, files, requests, installed } = await host();
  offerRunc();
  files.set(`runc.${ARCH}`, new Promise(() => {}));
  const [first, second] = [new AbortController(), new AbortController()];
  const calls = [first, second].map(({ signal }) => ensureProgram('runc', { signal }));
  await expect.poll(() => requests).toHaveLength(2);
  first.abort(new Error('first'));
  await expect(calls[0]).rejects.toThrow('first');
  expect(installed()).toHaveLength(1);
  second.abort(new Error('second'));
  await expect(calls[1]).rejects.toThrow('second');
  expect(installed()).toEqual([]);
});

test('when every source fails, each gives its cause', async () => {
  (await host()).onPath('micromamba', 'echo nothing provides etcd >&2; exit 1');
  await expect(ensureProgram('etcd')).rejects.toThrow(
    /micromamba: nothing provides etcd; nor .* answered 404/,
  );
});

test('a cache that cannot be written says which setting moves it', async () => {
  script(join((await host()).dir, 'cache'));
  await expect(ensureProgram('etcd')).rejects.toMatchObject({
    next: expect.stringContaining('TENDER_CACHE'),
  });
});

test('apt gets lists of its own when those of the system are empty', async () => {
  const { onPath, requests } = await host();
  onPath(
    'apt-get',
    'case "$*" in *Lists=*update*) : > listed;; *Lists=*) cp listed runc.deb;; *) exit 100;; esac',
  );
  onPath('dpkg-deb', 'mkdir -p "$3/usr/sbin" && cp /bin/true "$3/usr/sbin/runc"');
  expect(existsSync(await ensureProgram('runc'))).toBe(true);
  expect(requests).toEqual([]);
});
