// The driver against programs that pose as Firecracker and its jailer, with a tiny image and a guest that is only an agent.
import { execFileSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { cacheDir } from '../../src/host/install/ensure.ts';
import { findProgram } from '../../src/host/programs.ts';
import { openChannel } from '../../src/machines/channel.ts';
import { spareUid } from '../../src/machines/common/draw.ts';
import { Folder } from '../../src/machines/common/folder.ts';
import { canUplink } from '../../src/machines/fence/check.ts';
import { firecrackerDriver } from '../../src/machines/firecracker/driver.ts';
import { FirecrackerMonitor } from '../../src/machines/firecracker/monitor.ts';
import { draftOf, publish } from '../../src/machines/images/cache.ts';
import { surveyOpenFiles } from '../../src/machines/images/usage.ts';
import { kvmObstacle } from '../../src/machines/vm/kvm.ts';
import { driverUnderTest, lifecycleSuite } from '../support/driver-suite.ts';
import { validate } from '../support/firecracker-schema.ts';
import { apiDescription, installStandIn, standInDriver } from '../support/firecracker.ts';
import { canTest, machineSpec, MIB } from '../support/guests.ts';
import { hasInterop } from '../support/interop.ts';
import { scratch } from '../support/scratch.ts';

const description = apiDescription();
const SMALL = { memBytes: 128 * MIB, diskBytes: 32 * MIB };
const small = (more = {}) => machineSpec({ ...SMALL, ...more });

const runnable = canTest([
  ...(process.getuid?.() === 0 ? [] : ['root']),
  ...(canUplink() ? [] : ['slirp4netns and nft']),
]);

const useStandIn = async (options) =>
  vi.stubEnv('TENDER_FIRECRACKER', await installStandIn(scratch(), options));
const failures = async (driver) => (await driver.check()).filter(({ status }) => status === 'failed');
const pidIn = (folder) => JSON.parse(readFileSync(join(folder, 'process.json'), 'utf8')).pid;
const templateOf = (folder) => /[^']*\/templates\/\w{32}/.exec(readFileSync(join(folder, 'run'), 'utf8'))[0];
const nameOn = (disk) => readFileSync(disk, 'latin1').slice(0, 3);

function processes(isWanted) {
  return readdirSync('/proc').filter((pid) => {
    try {
      return /^\d+$/.test(pid) && isWanted((name) => readlinkSync(`/proc/${pid}/${name}`));
    } catch {
      return false;
    }
  });
}

async function expectNothingLeft({ dir, driver }) {
  expect(await driver.list()).toEqual([]);
  expect(processes((link) => link('cwd').startsWith(dir))).toEqual([]);
  expect(readFileSync('/proc/self/mountinfo', 'utf8')).not.toContain('/jail/');
  const templates = join(cacheDir(), 'templates');
  expect(existsSync(templates) ? readdirSync(templates).join() : '').not.toContain('draft');
}

describe.runIf(runnable)('the firecracker driver, against a stand-in', () => {
  let programs, cache, sound;

  beforeAll(async () => {
    // The cache is on another filesystem than the machines.
    [programs, cache] = [tmpdir(), '/dev/shm'].map((parent) => mkdtempSync(join(parent, 'tender-test-')));
    sound = await installStandIn(programs);
    vi.stubEnv('TENDER_CACHE', cache);
    const out = join(draftOf('base'), 'out');
    mkdirSync(out, { recursive: true });
    for (const name of ['kernel', 'initrd', 'disk']) writeFileSync(join(out, name), `new ${name}`);
    await publish('base', out, new AbortController().signal);
  });

  beforeEach(() => void vi.stubEnv('TENDER_FIRECRACKER', sound).stubEnv('TENDER_CACHE', cache));

  afterAll(() => {
    for (const folder of [programs, cache]) rmSync(folder, { recursive: true });
  });

  lifecycleSuite(standInDriver, { spec: SMALL });

  test('a template is booted and saved, and a clone loaded, in the documented order', async () => {
    const { dir, driver } = driverUnderTest(standInDriver);
    const spec = small({ id: 'x'.repeat(100) });
    await driver.start(spec);
    expect(JSON.parse(readFileSync(join(dir, spec.id, 'root/history.json'), 'utf8'))).toEqual([
      ...[
        'logger',
        'machine-config',
        'boot-source',
        'drives/disk',
        'network-interfaces/net',
        'vsock',
        'entropy',
        'actions',
      ].map((path) => `PUT /${path}`),
      'PATCH /vm',
      'PUT /snapshot/create',
      'PUT /logger',
      'PUT /snapshot/load',
      'PATCH /vm',
    ]);
  });

  test('each clone has a user, namespaces and a disk of its own, and cannot write the template', async () => {
    const { dir, driver } = driverUnderTest(standInDriver);
    const specs = ['one', 'two'].map((hostname) => small({ hostname }));
    await Promise.all(specs.map((spec) => driver.start(spec)));
    const namespacesOf = (pid) =>
      ['net', 'pid', 'mnt', 'ipc'].map((kind) => readlinkSync(`/proc/${pid}/ns/${kind}`));
    const namespaces = namespacesOf('self');
    for (const { id, hostname } of specs) {
      const [pid] = processes((link) => link('root').startsWith(join(dir, id)));
      expect(statSync(`/proc/${pid}`).uid).toBe(spareUid(id));
      namespaces.push(...namespacesOf(pid));
      expect(() => writeFileSync(`/proc/${pid}/root/memory`, 'x')).toThrow('EROFS');
      const disk = join(dir, id, 'root/disk');
      expect(nameOn(disk)).toBe(hostname);
      expect(statSync(disk).size).toBeGreaterThan(SMALL.diskBytes);
      expect(statSync(disk).blocks * 512).toBeLessThan(MIB);
    }
    expect(new Set(namespaces).size).toBe(12);
    const template = templateOf(join(dir, specs[0].id));
    expect([nameOn(join(template, 'disk')), statSync(join(template, 'memory')).blocks]).toEqual(['tem', 0]);
    expect(surveyOpenFiles()(template)).toBe(true);
  });

  test('a guest is reached after the jail has lost its socket, and its reset is told from a crash', async () => {
    const { dir, driver } = driverUnderTest(standInDriver);
    const spec = small();
    await driver.start(spec);
    rmSync(join(dir, spec.id, 'root/vsock.sock'));
    symlinkSync('run/firecracker.socket', join(dir, spec.id, 'root/vsock.sock'));
    const channel = await openChannel(await standInDriver({ dir }).connect(spec.id), () => {});
    await channel.dial(1).catch(() => {});
    await expect.poll(() => driver.inspect(spec.id)).toEqual({ state: 'Ended', reason: 'GuestPoweroff' });
  });

  test("a spare from the pool gets its renter's ranges, and new ranges replace the old", async () => {
    const { dir, driver } = driverUnderTest(standInDriver);
    const ready = () =>
      (existsSync(join(dir, '.warm')) ? readdirSync(join(dir, '.warm')) : [])
        .map((id) => join(dir, '.warm', id, 'warm'))
        .filter(existsSync);
    driver.keepWarm(1);
    await expect.poll(ready).toHaveLength(1);
    const pid = pidIn(dirname(ready()[0]));
    expect(readlinkSync(`/proc/${pid}/ns/net`)).not.toBe(readlinkSync('/proc/self/ns/net'));
    const nft = (command) =>
      execFileSync('nsenter', [`--net=/proc/${pid}/ns/net`, 'nft', command], { encoding: 'utf8' });
    nft('add rule inet fence later ip daddr 11.66.0.0/24 goto refuse');
    const before = nft('list ruleset');

    const spec = machineSpec({ allow: ['192.168.7.0/24'] });
    await driver.start(spec);
    expect(pidIn(join(dir, spec.id))).toBe(pid);
    expect(nft('list ruleset')).toContain('192.168.7.0/24 accept');
    await new FirecrackerMonitor().allow(new Folder(join(dir, spec.id)), []);
    expect(nft('list ruleset')).toBe(before);
    (await openChannel(await driver.connect(spec.id), () => {})).close();
  });

  test('a connection that the restore swallows is made again, with programs named as in a release', async () => {
    await useStandIn({ suffix: '-v1.16.1-x86_64', faults: { unanswered: 1 } });
    const { dir, driver } = driverUnderTest(standInDriver);
    const spec = small({ hostname: 'one' });
    await driver.start(spec);
    expect(nameOn(join(dir, spec.id, 'root/disk'))).toBe('one');
  });

  test.each([
    [{ refuse: 'PUT /vsock' }, 'Firecracker refused PUT /vsock: refused on purpose'],
    [{ refuse: 'PUT /snapshot/load' }, 'Firecracker refused PUT /snapshot/load: refused on purpose'],
    [{ dieAt: 'PUT /snapshot/create' }, 'died on purpose (Firecracker did not answer PUT /snapshot/create'],
    [{ panics: true }, 'Kernel panic - not syncing: on purpose'],
  ])('with %j a start says why it failed, and leaves nothing', async (faults, why) => {
    await useStandIn({ faults });
    const made = driverUnderTest(standInDriver);
    await expect(made.driver.start(small())).rejects.toMatchObject({
      reason: 'StartFailed',
      message: expect.stringContaining(why),
    });
    await expectNothingLeft(made);
  });

  test.each([
    ['a kernel that hangs', { hangs: true }, 2000, 'it was still not up after 2 s'],
    ['a refusal', { refuse: 'PUT /actions' }, 120_000, 'refused PUT /actions: refused on purpose'],
  ])('after %s in the probe, the host is unfit', async (_, faults, probeDeadline, why) => {
    await useStandIn({ faults });
    const temporary = scratch();
    const made = driverUnderTest(({ dir }) => standInDriver({ dir, probeDeadline }));
    vi.stubEnv('TMPDIR', temporary);
    onTestFinished(() => void vi.stubEnv('TMPDIR', dirname(temporary)));
    const detail = expect.stringContaining(why);
    expect(await failures(made.driver)).toMatchObject([{ name: 'KVM', detail }]);
    await expect(made.driver.start(small())).rejects.toMatchObject({
      reason: 'StartFailed',
      message: detail,
    });
    await expectNothingLeft(made);
    expect([readdirSync(temporary), processes((link) => link('cwd').startsWith(temporary))]).toEqual([
      [],
      [],
    ]);
  });

  test('KVM is tried once there is an image', async () => {
    const driver = standInDriver({ dir: 'unused' });
    const kvm = async () => (await driver.check()).find(({ name }) => name === 'KVM');
    vi.stubEnv('TENDER_CACHE', scratch());
    expect(await kvm()).toMatchObject({ status: 'ok', detail: expect.stringContaining('is tried once') });
    vi.stubEnv('TENDER_CACHE', cache);
    expect(await kvm()).toMatchObject({ status: 'ok', detail: 'works' });
  });

  test.runIf(kvmObstacle())('a host with no KVM is unfit', async () => {
    expect(await failures(firecrackerDriver({ dir: 'unused' }))).toMatchObject([
      { name: 'KVM', ...kvmObstacle() },
    ]);
  });

  test.each(
    [
      ['is not a program', () => vi.stubEnv('TENDER_FIRECRACKER', programs)],
      ['is version 1.9.1, and 1.10 or later is needed', () => useStandIn({ version: '1.9.1' })],
      ['jailer is version 1.15.0', () => useStandIn({ jailerVersion: '1.15.0' })],
      ['does not say that it is Jailer', () => useStandIn({ jailerVersion: '' })],
      [
        'jailer needs root',
        () => {
          const spy = vi.spyOn(process, 'geteuid').mockReturnValue(1000);
          onTestFinished(() => spy.mockRestore());
        },
      ],
      [
        'cannot find jailer',
        async () => {
          await useStandIn({});
          rmSync(join(dirname(process.env.TENDER_FIRECRACKER), 'jailer'));
        },
      ],
    ].filter(([why]) => why !== 'cannot find jailer' || !findProgram('jailer')),
  )('check and start agree: %s', async (why, arrange) => {
    await arrange();
    const made = driverUnderTest(standInDriver);
    const [{ detail, fix }] = await failures(made.driver);
    expect([detail, fix]).toEqual([expect.stringContaining(why), expect.any(String)]);
    await expect(made.driver.start(small())).rejects.toMatchObject({ message: detail, next: fix });
    await expectNothingLeft(made);
  });
});

test.runIf(hasInterop).each([
  ['PUT /vsocks', {}, 'has no PUT /vsocks'],
  ['PUT /vm', { state: 'Paused' }, 'has no PUT /vm'],
  ['PATCH /vm', { state: 'Stopped' }, 'state is none of'],
  ['PUT /vsock', { guest_cid: 2, uds_path: 'a' }, 'guest_cid is out of range'],
  ['PUT /vsock', { guest_cid: 3 }, 'lacks uds_path'],
  ['PUT /entropy', { rate_limiter: { speed: 1 } }, 'speed is unknown'],
  ['PUT /machine-config', { vcpu_count: 1, mem_size_mib: 0.5 }, 'mem_size_mib is no integer'],
  ['PUT /drives/a', { drive_id: 'b', is_root_device: false }, 'drive_id is not the one in the path'],
])('the stand-in would refuse %s %j', (call, body, why) => {
  expect(() => validate(description, ...call.split(' '), body)).toThrow(why);
});
