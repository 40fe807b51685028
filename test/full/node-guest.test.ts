import { execFileSync } from 'node:child_process';
import { createReadStream, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { findProgram } from '../../src/host/programs.ts';
import { APISERVER, KUBELET_PORT, nodeAddress } from '../../src/kinds/node-network.ts';
import { allocatableOf, MAX_PODS } from '../../src/kinds/node-resources.ts';
import { openChannel } from '../../src/machines/channel.ts';
import { namespaceDriver } from '../../src/machines/namespace/driver.ts';
import { LINK_PORT, NODE_USER_DATA, nodeBundle, serveNodeLink } from '../../src/machines/node.ts';
import { startBareControlPlane } from '../support/bare-control-plane.ts';
import { bootGuest, canTest, machineSpec, MIB } from '../support/guests.ts';

const PODS = '/api/v1/namespaces/default/pods';
const SLOT = 7;
const PATIENTLY = { timeout: 90_000, interval: 50 };
const SYSCTLS = ['vm/overcommit_memory', 'vm/panic_on_oom', 'kernel/panic', 'kernel/panic_on_oops'];

const read = (path) => (existsSync(path) ? readFileSync(path, 'utf8') : '');
const output = (program, ...args) =>
  findProgram(program) && execFileSync(program, args, { encoding: 'utf8' });

/** What a kubelet would change if it could. Other tests' guests come and go meanwhile, so theirs are left out. */
const hostState = () => ({
  sysctls: [...SYSCTLS, 'kernel/keys/root_maxkeys', 'net/ipv4/ip_forward'].map((name) =>
    read(`/proc/sys/${name}`),
  ),
  mounts: read('/proc/self/mountinfo'),
  cgroups: output(
    'find',
    '/sys/fs/cgroup',
    '-name',
    'tender-*',
    '-prune',
    '-o',
    '-name',
    'kubepods',
    '-print',
  ),
  interfaces: readdirSync('/sys/class/net'),
  firewall: [output('nft', '--stateless', 'list', 'ruleset'), read('/proc/net/ip_tables_names')],
});

const matching = (pattern, paths) =>
  paths.filter((path) => {
    try {
      return readFileSync(path, 'utf8').includes(pattern);
    } catch {
      return false;
    }
  });

const tracesOf = (id) => [
  ...matching(
    id,
    readdirSync('/proc').map((pid) => `/proc/${pid}/cgroup`),
  ),
  ...matching(
    id,
    readdirSync('/sys/block').map((device) => `/sys/block/${device}/loop/backing_file`),
  ),
  ...output('find', '/sys/fs/cgroup', '-ignore_readdir_race', '-name', 'tender-*', '-prune', '-print')
    .split('\n')
    .filter((path) => path.includes(id)),
];

describe.skipIf(!canTest(process.geteuid() === 0 ? [] : ['root']))('a node guest', () => {
  let folder, plane, driver, before;

  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), 'tender-test-'));
    driver = namespaceDriver({ dir: `${folder}/machines` });
    execFileSync('sh', ['examples/busybox-image.sh', `${folder}/busybox.tar`]);
    before = hostState();
    plane = await startBareControlPlane(folder);
  }, 600_000);

  afterAll(async () => {
    await plane?.stop();
    rmSync(folder, { recursive: true, force: true });
  });

  const busybox = () => createReadStream(`${folder}/busybox.tar`);
  const link = async (channel, images = [busybox]) =>
    serveNodeLink(await channel.dial(LINK_PORT), { apiserver: plane.dial, images });

  async function bootNode(name, size = {}) {
    const spec = machineSpec({ flavor: 'node', ...size });
    const files = nodeBundle({ name, slot: SLOT, ca: plane.ca, token: plane.token }).map(
      ({ path, value, mode }) => ({
        path,
        content: value,
        mode: Number.parseInt(mode, 8),
      }),
    );
    onTestFinished(() => driver.destroy(spec.id));
    const guest = await bootGuest(driver, { spec, files, userData: NODE_USER_DATA });
    onTestFinished(async ({ task }) => {
      if (task.result.state === 'fail') console.error(await guest.stdout('tail -n 15 /var/log/*.log'));
      await guest.stop();
    });
    expect(guest.report.warnings).toEqual([]);
    return guest;
  }

  function createPod(name, nodeName, script = 'sleep 1000') {
    const resources = { requests: { cpu: '10m' }, limits: { cpu: '4', memory: '64Mi' } };
    const container = {
      name,
      image: 'docker.io/library/busybox:1.36.1',
      imagePullPolicy: 'Never',
      command: ['sh', '-ec', script],
      resources,
    };
    const spec = { nodeName, restartPolicy: 'Never', containers: [container] };
    return plane.call('POST', PODS, { metadata: { name }, spec });
  }

  const statusOf = async (pod) => (await plane.call('GET', `${PODS}/${pod}`)).status;
  const untilPod = (pod, phase) => expect.poll(() => statusOf(pod), PATIENTLY).toMatchObject({ phase });

  test('runs pods, reports the rented size, and leaves the host as it was', async () => {
    await createPod('first', 'sized');
    const guest = await bootNode('sized', { cpus: 1, memBytes: 768 * MIB, diskBytes: 2048 * MIB });
    await link(guest.channel, [() => Readable.from(['not an archive']), busybox]);
    await untilPod('first', 'Running');
    expect((await statusOf('first')).podIP).toMatch(`10.244.${SLOT}.`);

    const { capacity, allocatable, addresses } = (await plane.call('GET', '/api/v1/nodes/sized')).status;
    expect(capacity).toEqual({ cpu: '1', memory: '768Mi', 'ephemeral-storage': '2Gi', pods: `${MAX_PODS}` });
    expect(allocatable).toMatchObject({ cpu: '950m', memory: '512Mi', 'ephemeral-storage': '1792Mi' });
    const promised = allocatableOf({ cpus: 1, mem: 768 * MIB, disk: 2048 * MIB });
    expect(promised).toMatchObject({ cpu: 950, mem: 512 * MIB });
    expect(promised.disk).toBeLessThanOrEqual(1792 * MIB);
    expect(addresses).toContainEqual({ type: 'InternalIP', address: nodeAddress(SLOT) });
    (await guest.channel.dial(KUBELET_PORT)).destroy();

    await createPod(
      'caller',
      'sized',
      `echo 'GET / HTTP/1.0' | nc ${APISERVER.address} ${APISERVER.port} | grep 'Bad Request'`,
    );
    await untilPod('caller', 'Succeeded');

    expect(hostState()).toEqual(before);
    expect(tracesOf(guest.id)).not.toEqual([]);
    await driver.destroy(guest.id);
    expect(tracesOf(guest.id)).toEqual([]);
    expect(hostState()).toEqual(before);
  });

  test('carries on through a link that drops, a new daemon, and the death of its programs', async () => {
    await createPod('early', 'hardy');
    const guest = await bootNode('hardy');
    const cutShort = () => new Readable({ read: () => first.close() });
    const first = await link(guest.channel, [cutShort]);
    await first.closed;
    await link(guest.channel);
    await untilPod('early', 'Running');

    guest.channel.close();
    const adopter = namespaceDriver({ dir: `${folder}/machines` });
    expect(await adopter.inspect(guest.id)).toEqual({ state: 'Running' });
    guest.channel = await openChannel(await adopter.connect(guest.id), (call) => call.destroy());
    const kill = `for p in /proc/[0-9]*; do grep -qxE 'kubelet|containerd' $p/comm && kill -9 \${p#/proc/} && echo; done`;
    expect((await guest.run(kill)).stdout).toBe('\n\n');
    const caller = guest.run(
      `exec 3<>/dev/tcp/${APISERVER.address}/${APISERVER.port}; echo 'GET / HTTP/1.0' >&3; echo sent; head -1 <&3`,
    );
    await expect.poll(() => caller.output.stdout).toBe('sent\n');
    await link(guest.channel);
    expect((await caller).stdout).toContain('Bad Request');
    await createPod('late', 'hardy');
    await untilPod('late', 'Running');
    expect((await statusOf('early')).phase).toBe('Running');
  });

  test('can have more CPUs than its host, and leaves nothing when killed from outside with a pod frozen', async () => {
    await createPod('frozen', 'doomed');
    const guest = await bootNode('doomed', { cpus: availableParallelism() + 1 });
    await link(guest.channel);
    await untilPod('frozen', 'Running');
    const { capacity } = (await plane.call('GET', '/api/v1/nodes/doomed')).status;
    expect(capacity.cpu).toBe(`${availableParallelism() + 1}`);
    await guest.run('echo FROZEN >/sys/fs/cgroup/freezer/kubepods/freezer.state');
    process.kill(JSON.parse(read(`${folder}/machines/${guest.id}/process.json`)).pid, 'SIGKILL');
    await expect.poll(() => driver.inspect(guest.id)).toEqual({ state: 'Ended', reason: 'VMMExited' });
    await driver.destroy(guest.id);
    await expect.poll(() => tracesOf(guest.id)).toEqual([]);
    expect(hostState()).toEqual(before);
  });
});
