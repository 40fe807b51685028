import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import {
  chownSync,
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  statSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { NODE_PROGRAMS } from '../../src/host/install/ensure.ts';
import { findProgram } from '../../src/host/programs.ts';
import { shellWords } from '../../src/host/shell.ts';
import { ensureImage } from '../../src/machines/images/ensure.ts';
import { canTest } from '../support/guests.ts';
import { newUser } from '../support/tender.ts';

const MiB = 2 ** 20;
const NOBODY = 65_534;
const SLOWLY = { timeout: 300_000, interval: 50 };

const runnable =
  process.arch === 'x64' &&
  process.getuid() === 0 &&
  canTest(
    ['mmdebstrap', 'debugfs', 'fakechroot', 'fakeroot', 'newuidmap'].filter((name) => !findProgram(name)),
  );

/** What /etc/subuid holds for a builder in each mode. */
const RANGES = { root: '', unshare: 'nobody:200000:65536\n', fakechroot: '' };

/** A user with an empty cache in a private home, whose commands each run in a mount namespace that `arrange` sets up. */
function builder(mode = 'root', arrange = 'true') {
  const user = newUser({ ordinary: mode !== 'root' });
  const cache = join(dirname(user.home), 'a cache');
  const ranges = join(user.cwd, 'ranges');
  writeFileSync(ranges, RANGES[mode]);
  mkdirSync(cache);
  if (mode !== 'root') chownSync(cache, NOBODY, NOBODY);
  const setup = `for file in subuid subgid; do mount --bind ${shellWords(ranges)} /etc/$file; done; ${arrange}; exec "$@"`;
  const become =
    mode === 'root' ? [] : ['setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups'];
  const exec = (argv, env = {}) =>
    user.exec(['unshare', '--mount', 'sh', '-ec', setup, 'sh', ...become, ...argv], {
      uid: 0,
      gid: 0,
      env: { TENDER_CACHE: cache, TENDER_DEBIAN_MIRROR: process.env.TENDER_DEBIAN_MIRROR, ...env },
    });
  const tender = (args, env) => exec([...user.argv, ...args.split(' ')], env);
  const images = async () => JSON.parse((await tender('image list -o json')).stdout).items;
  const folder = join(cache, 'images/base');
  const remains = () => [...(existsSync(folder) ? readdirSync(folder) : []), ...processesOf(cache)];
  return { user, cache, exec, tender, images, remains };
}

/** Every process of a build has the cache in its environment. */
function processesOf(cache) {
  return readdirSync('/proc').filter((pid) => {
    try {
      return /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/environ`, 'utf8').includes(cache);
    } catch {
      return false;
    }
  });
}

const until = (run, step) => expect.poll(() => run.output.stderr, SLOWLY).toContain(step);
const tool = (name, ...args) => execFileSync(findProgram(name), args, { encoding: 'utf8', stdio: 'pipe' });
const inDisk = (disk, request) => tool('debugfs', '-R', request, disk);

function expectSound(folder) {
  const disk = join(folder, 'disk');
  tool('e2fsck', '-fn', disk);
  const facts = tool('dumpe2fs', '-h', disk);
  expect(facts).toMatch(/features:(?!.*has_journal).*resize_inode.*metadata_csum/);
  expect(Number(/Free blocks: +(\d+)/.exec(facts)[1]) * 4096).toBeLessThan(16 * MiB);
  expect(statSync(disk).size % MiB).toBe(0);
  expect(inDisk(disk, 'stat /')).toMatch(/Mode: +0755[^]*User: +0 +Group: +0 /);
  expect(inDisk(disk, 'stat /etc/shadow')).toMatch(/Mode: +0640[^]*User: +0 +Group: +42 /);
  expect(inDisk(disk, 'stat /usr/bin/passwd')).toMatch(/Mode: +04755[^]*User: +0 /);
  expect(inDisk(disk, 'stat /usr/bin/awk')).toContain('"/etc/alternatives/awk"');
  expect(inDisk(disk, 'ls /etc/ssh')).toMatch(/^(?![^]*ssh_host_)[^]*sshd_config/);
  expect(inDisk(disk, 'ls /etc')).not.toMatch(/\s(hostname|resolv\.conf)\s/);
  expect(inDisk(disk, 'cat /etc/apt/sources.list')).toContain('bookworm-security');
  expect(readFileSync(join(folder, 'kernel')).toString('latin1', 0, 4)).toBe('\x7fELF');
  expect(readFileSync(join(folder, 'initrd'), 'latin1')).toMatch(/^070701[^]*modules\/\d\d-virtio_blk\.ko/);
}

describe.runIf(runnable)('images', () => {
  test('two processes share one build, and a damaged image is found by its hash and built again', async () => {
    const { tender, images, remains } = builder('unshare');
    const first = tender('image build');
    await until(first, 'Building the base image');
    const second = tender('image build base');
    expect((await tender('prune --all')).stderr).toContain('being built');
    const built = await first;
    expect(built).toMatchObject({ code: 0, stderr: expect.stringMatching(/packages \(26 of \d+\)/) });
    expect(await second).toMatchObject({
      stdout: built.stdout,
      stderr: expect.not.stringContaining('Building'),
    });
    const [old] = await images();
    expectSound(old.path);

    const disk = openSync(join(old.path, 'disk'), 'r+');
    writeSync(disk, 'damage', 100 * MiB);
    closeSync(disk);
    expect(await tender('image build')).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('damaged, and will be built again: its disk does not match its hash'),
    });
    expect(await images()).toMatchObject([
      { state: 'Ready', digest: expect.not.stringContaining(old.digest) },
    ]);
    expect((await tender('prune --all')).stdout).toMatch(/^freed \d{3} MiB$/m);
    expect(remains()).toEqual([]);
  });

  test('a user with no user namespace builds under fakechroot', async () => {
    const { tender, images, cache } = builder('fakechroot');
    expect(await tender('image build')).toMatchObject({ code: 0 });
    expectSound((await images())[0].path);
    expect(processesOf(cache)).toEqual([]);
  });

  test('the images in the shared cache hold what their guests need', async () => {
    const [node, full] = [await ensureImage('node'), await ensureImage('full')];
    for (const { disk } of [node, full]) expectSound(dirname(disk));
    expect(inDisk(node.disk, 'ls /opt/node/bin').split(/\s+/)).toEqual(
      expect.arrayContaining([...NODE_PROGRAMS]),
    );
    expect(inDisk(full.disk, 'ls /etc/cloud')).toContain('cloud-init.disabled');
    expect(inDisk(full.disk, 'cat /etc/cloud/cloud.cfg.d/90_tender.cfg')).toContain('[ NoCloud, None ]');
  });

  test('Ctrl-C ends a build, which had no mount on the host, and leaves no file or process', async () => {
    const { tender, remains, cache } = builder();
    const build = tender('image build');
    await until(build, 'installing the essential packages');
    expect(readFileSync(`/proc/${build.child.pid}/mountinfo`, 'utf8')).not.toMatch(`${dirname(cache)}/a`);
    build.child.kill('SIGINT');
    expect(await build).toMatchObject({ code: 130, stderr: expect.stringContaining('interrupted') });
    expect(remains()).toEqual([]);
  });

  test.each(Object.keys(RANGES))(
    'in %s mode, a build cleans up after a caller that was killed',
    async (mode) => {
      const { tender, remains } = builder(mode);
      const build = tender('image build');
      await until(build, 'installing the essential packages');
      expect(remains().length).toBeGreaterThan(3);
      build.child.kill('SIGKILL');
      await expect.poll(remains).toEqual([]);
    },
  );

  test("prune removes a draft that belongs to the user's subordinate ids", async () => {
    const { tender, exec, remains, cache } = builder('unshare');
    const leave = 'mkdir -p "$0/apt" && touch "$0/apt/part" && chown -R 42 "$0/apt"';
    await exec([
      'unshare',
      '--map-root-user',
      '--map-auto',
      'sh',
      '-c',
      leave,
      join(cache, 'images/base/.draft'),
    ]);
    expect(statSync(join(cache, 'images/base/.draft/apt')).uid).toBeGreaterThan(200_000);
    expect(await tender('prune')).toMatchObject({ code: 0, stdout: expect.stringContaining('abandoned') });
    expect(remains()).toEqual([]);
  });

  test('a disk that is too small is refused before any download', async () => {
    const { tender } = builder('root', 'mount -t tmpfs -o size=64m tmpfs "$TENDER_CACHE"');
    expect(await tender('image build')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(
        /^(\.\.\. preparing .*\n)?tender: .*needs \d+ MiB.* has 64 MiB free\n.*tender prune/,
      ),
    });
  });

  test('a disk that fills during a build is named as the cause, and is left empty', async () => {
    const { user, exec } = builder('root', 'mount -t tmpfs -o size=2g tmpfs "$TENDER_CACHE"');
    const script = `"$@" image build & until [ -d "$TENDER_CACHE/images/base/.draft" ]; do sleep 0.05; done
      mount -o remount,size=120m "$TENDER_CACHE"; wait $!; echo $?; ls -A "$TENDER_CACHE/images/base"`;
    expect(await exec(['sh', '-c', script, 'sh', ...user.argv])).toMatchObject({
      stdout: '1\n',
      stderr: expect.stringMatching(/tender: .*disk is full\n.*tender prune.*\n$/),
    });
  });

  test('prune frees templates and logs on a disk that is full', async () => {
    const fill = `mount -t tmpfs -o size=16m tmpfs "$TENDER_CACHE"; cd "$TENDER_CACHE"; export TENDER_HOME=$PWD/home
      mkdir -p images/base templates/t home/clusters/c; seq 500000 | tee templates/t/ram home/daemon.log > home/clusters/c/etcd.log
      ! cat /dev/zero > filler`;
    const { user, exec } = builder('root', fill);
    const script =
      '"$@" prune -o json && tail -qn 1 home/daemon.log home/clusters/c/etcd.log >&2 && seq 1000000 > new';
    const { code, stdout, stderr } = await exec(['sh', '-c', script, 'sh', ...user.argv]);
    expect([code, stderr]).toEqual([
      0,
      expect.stringMatching(/No space left.*\n(\.\.\. .*\n)*500000\n500000\n$/),
    ]);
    expect(JSON.parse(stdout).items.map(({ kind, outcome }) => `${outcome} ${kind}`)).toEqual([
      'Freed template',
      'Freed log',
      'Freed log',
    ]);
  });

  test.each([
    ['is not there', (server) => server.close()],
    ['has nothing', (server) => server.on('request', (_, response) => response.writeHead(404).end())],
    ['is not signed', (server) => server.on('request', (_, response) => response.end('Suite: bookworm\n'))],
  ])('a mirror that %s is named as the cause', async (_, spoil) => {
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const host = `127.0.0.1:${server.address().port}`;
    spoil(server);
    const { tender, remains } = builder();
    const { code, stderr } = await tender('image build', {
      TENDER_DEBIAN_MIRROR: `http://me:secret@${host}/debian`,
    });
    expect([code, remains()]).toEqual([1, []]);
    expect(stderr).toMatch(new RegExp(`tender: .*${host} did not give.*\\n.*TENDER_DEBIAN_MIRROR.*\\n$`));
    expect(stderr).not.toContain('secret');
  });

  test.each([
    ['root', 'mmdebstrap', 'sudo apt-get install mmdebstrap'],
    ['fakechroot', 'fakechroot', 'sudo apt-get install fakechroot fakeroot'],
  ])('in %s mode, a missing %s is named with the command that installs it', async (mode, program, fix) => {
    const { tender, remains } = builder(mode, `mount --bind /dev/null ${findProgram(program)}`);
    expect(await tender('image build')).toMatchObject({ code: 1, stderr: expect.stringContaining(fix) });
    expect(remains()).toEqual([]);
  });

  test('doctor shows what a backend lacks, and fails only when none can run machines', async () => {
    const hide = (...names) => names.map((name) => `mount --bind /dev/null ${findProgram(name)}`).join('; ');
    const doctor = async (arrange) => {
      const { code, stdout } = await builder('root', arrange).tender('doctor -o json');
      return { code, ...JSON.parse(stdout) };
    };
    const { items, ...verdict } = await doctor(hide('mmdebstrap'));
    expect(verdict).toMatchObject({ code: 0, ok: true });
    expect(verdict.backends).toContainEqual({ name: 'qemu', runs: 'machines', ok: false });
    expect(items).toContainEqual(
      expect.objectContaining({ backend: 'qemu', status: 'failed', packages: ['mmdebstrap'] }),
    );
    expect(await doctor(hide('mmdebstrap', 'pivot_root'))).toMatchObject({ code: 1, ok: false });
  });
});
