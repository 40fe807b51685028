import { execFileSync } from 'node:child_process';
import { chownSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ensureProgram, NODE_PROGRAMS } from '../../src/host/install/ensure.ts';
import { findProgram } from '../../src/host/programs.ts';
import { GUEST_NETWORK } from '../../src/machines/fence/rules.ts';
import { LINK_PORT, NODE_USER_DATA, nodeBundle, serveNodeLink } from '../../src/machines/node.ts';
import { startBareControlPlane } from '../support/bare-control-plane.ts';
import { bootGuest, canTest, machineSpec } from '../support/guests.ts';
import { canMakeInternet, driverOn, FORBIDDEN, INTERNET, makeInternet } from '../support/internet.ts';
import { FETCH, fetchIn, networkSuite, reached, refused } from '../support/network-suite.ts';
import { scratch } from '../support/scratch.ts';
import { newUser } from '../support/tender.ts';

const NAMESPACES = {
  module: new URL('../../src/machines/namespace/driver.ts', import.meta.url).href,
  name: 'namespaceDriver',
};
const TAP = { module: new URL('../support/tap-driver.ts', import.meta.url).href, name: 'tapDriver' };
const NOBODY = 65_534;
const NFT = findProgram('nft', '/usr/sbin');

const needed = ['slirp4netns', 'nft', 'perl', 'openssl'];
const runnable = canMakeInternet() && canTest(needed.filter((name) => !findProgram(name)));

async function ownInternet() {
  const internet = await makeInternet();
  onTestFinished(internet.stop);
  return internet;
}

async function ownDriver(host, driver, uid?) {
  const folder = scratch();
  if (uid !== undefined) chownSync(folder, uid, uid);
  const dir = join(folder, 'machines');
  return { dir, ...(await driverOn(host, { ...driver, options: { dir }, uid })) };
}

async function boot(driver, options?) {
  const guest = await bootGuest(driver, options);
  onTestFinished(guest.stop);
  return guest;
}

describe.runIf(runnable).each([
  ['root', undefined],
  ['an ordinary user', NOBODY],
])('the network of namespace guests, as %s', (_, uid) => {
  const shared = networkSuite({ ...NAMESPACES, vital: NFT, uid });

  test('a guest has no power over its fence', async () => {
    const commands = [
      'nft flush ruleset',
      'ip link set eth0 name other',
      'nsenter --net=/proc/1/ns/net true',
    ];
    for (const command of commands) {
      const { stderr } = await shared.guest.run(`PATH=$PATH:/usr/sbin; ${command}`);
      expect(stderr, command).toMatch(/not permitted|permission denied/i);
    }
    expect(await fetchIn(shared.guest, FORBIDDEN.lanPublic)).toEqual(refused(FORBIDDEN.lanPublic));
  });

  // Firecracker needs root.
  if (uid !== undefined) return;
  test('a VM behind a tap has the same fence, and does not start without it', async () => {
    const { host } = shared.internet;
    const closed = [
      ...Object.values(FORBIDDEN).filter((address) => address !== FORBIDDEN.hostLoopback),
      'private.test',
      GUEST_NETWORK.gateway,
      GUEST_NETWORK.dns,
    ];
    const spec = machineSpec({ argv: [process.execPath, '-e', FETCH, 'internet.test', ...closed] });
    const { stdout, stderr } = await (await ownDriver(host, TAP, uid)).start(spec);
    expect(stderr).toBe('');
    expect(JSON.parse(stdout)).toEqual({ ...refused(...closed), 'internet.test': `reached ${INTERNET}` });

    host.sh(`mount --bind /bin/false ${NFT}`);
    onTestFinished(() => void host.sh(`umount ${NFT}`));
    expect(await (await ownDriver(host, TAP, uid)).start(spec)).toEqual({
      stdout: '',
      stderr: expect.stringContaining('its network could not be set up'),
    });
  });
});

describe.runIf(runnable)('the network of namespace guests', () => {
  test("slirp4netns is not root, even where only root has a tun, and is in the guest's cgroups", async () => {
    const { host } = await ownInternet();
    host.sh('chmod 600 /dev/net/tun');
    const driver = await ownDriver(host, NAMESPACES);
    const guest = await boot(driver);
    expect(await fetchIn(guest, INTERNET)).toEqual(reached(INTERNET));

    const read = (pid, file) =>
      existsSync(`/proc/${pid}/${file}`) ? readFileSync(`/proc/${pid}/${file}`, 'utf8') : '';
    const [{ path }] = JSON.parse(readFileSync(join(driver.dir, guest.id, 'cgroups.json'), 'utf8'));
    const members = readdirSync(path, { recursive: true })
      .filter((file) => file.endsWith('cgroup.procs'))
      .flatMap((file) => readFileSync(join(path, file), 'utf8').split('\n'));
    const status = members
      .map((pid) => read(pid, 'status'))
      .find((text) => /^Name:\s+slirp4netns/.test(text));
    expect(status).toMatch(/^Uid:(\s+[1-9]\d*){4}$/m);
    expect(status).toMatch(/^Seccomp:\s+2$/m);
    expect(read(/^Pid:\s+(\d+)/m.exec(status)[1], 'limits')).toMatch(/^Max open files +4096 +4096 /m);
  });

  test.each([
    ['access to /dev/net/tun', 'chmod 600 /dev/net/tun', undefined],
    ['slirp4netns', `mount --bind /etc/passwd ${findProgram('slirp4netns')}`, ['slirp4netns']],
    ['nft', `mount --bind /etc/passwd ${NFT}`, ['nftables']],
  ])('without %s a guest runs with no route, and the check says why', async (need, takeAway, packages) => {
    const { host } = await ownInternet();
    const driver = await ownDriver(host, NAMESPACES, NOBODY);
    const finding = async () => (await driver.check()).find(({ name }) => name === 'guest network');
    expect(await finding()).toMatchObject({ status: 'ok' });
    host.sh(takeAway);
    expect(await finding()).toEqual({
      name: 'guest network',
      status: 'partial',
      detail: `without ${need}, guests have no route out`,
      fix: expect.any(String),
      packages,
    });
    expect(await fetchIn(await boot(driver), INTERNET)).toEqual({ [INTERNET]: 'ENETUNREACH' });
  });

  test('`tender run` gets it', async () => {
    const { host } = await ownInternet();
    const user = newUser({ wrapper: host.enter.slice(0, -1) });
    const targets = [INTERNET, FORBIDDEN.hostPublic];
    const { stdout } = await user.tender(['run', '--', 'node', '-e', FETCH, ...targets]);
    expect(JSON.parse(stdout)).toEqual({ ...reached(INTERNET), ...refused(FORBIDDEN.hostPublic) });
  });

  test('a node pulls an image, and its pod is behind the fence', async () => {
    const { host, files } = await ownInternet();
    const folder = scratch();
    // The stand-in host could not install them.
    for (const name of NODE_PROGRAMS) await ensureProgram(name);
    const ca = publishBusybox(files, folder);
    const plane = await startBareControlPlane(folder);
    onTestFinished(() => plane.stop());

    const bundle = nodeBundle({ name: 'node', slot: 7, ca: plane.ca, token: plane.token });
    const guest = await boot(await ownDriver(host, NAMESPACES), {
      spec: machineSpec({ flavor: 'node' }),
      files: [
        ...bundle.map(({ path, value, mode }) => ({ path, content: value, mode: Number.parseInt(mode, 8) })),
        // Go trusts what is here, as on Fedora.
        { path: '/etc/pki/tls/certs/stand-in.pem', content: ca, mode: 0o644 },
      ],
      userData: NODE_USER_DATA,
    });
    await serveNodeLink(await guest.channel.dial(LINK_PORT), { apiserver: plane.dial, images: [] });

    const targets = ['internet.test', FORBIDDEN.hostPublic, FORBIDDEN.lanPrivate, GUEST_NETWORK.gateway];
    const script = `for each in ${targets.join(' ')}; do echo $(wget -qO- $each 2>&1); done >/dev/termination-log`;
    const container = { name: 'fetch', image: 'internet.test/busybox:1', command: ['sh', '-c', script] };
    const pods = '/api/v1/namespaces/default/pods';
    await plane.call('POST', pods, {
      metadata: { name: 'fetch' },
      spec: { nodeName: 'node', restartPolicy: 'Never', containers: [container] },
    });
    const state = async () => (await plane.call('GET', `${pods}/fetch`)).status.containerStatuses?.[0].state;
    await expect.poll(state, { timeout: 120_000, interval: 100 }).toHaveProperty('terminated');
    expect((await state()).terminated.message.trim().split('\n')).toEqual([
      `reached ${INTERNET}`,
      ...targets.slice(1).map((address) => expect.stringContaining(`(${address}): Connection refused`)),
    ]);
  });
});

/** Lays the image out as a registry does, as internet.test/busybox:1. Returns the registry's certificate. */
function publishBusybox(files, work) {
  execFileSync('sh', ['examples/busybox-image.sh', join(work, 'busybox.tar')]);
  const script = `tar xf busybox.tar; mkdir -p "$1/v2/busybox/blobs"; ln -s blobs "$1/v2/busybox/manifests"
    for blob in blobs/sha256/*; do cp $blob "$1/v2/busybox/blobs/sha256:\${blob##*/}"; done
    cp "$1/v2/busybox/blobs/$(grep -o 'sha256:[0-9a-f]*' index.json)" "$1/v2/busybox/manifests/1"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=internet.test \\
      -addext subjectAltName=DNS:internet.test -keyout key.pem -out cert.pem 2>/dev/null
    cat key.pem cert.pem >"$1/tls.pem"; cat cert.pem`;
  return execFileSync('sh', ['-ec', script, 'sh', files], { cwd: work, encoding: 'utf8' });
}
