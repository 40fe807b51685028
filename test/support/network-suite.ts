import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { GUEST_NETWORK } from '../../src/machines/fence/rules.ts';
import { bootGuest, machineSpec, MIB } from './guests.ts';
import { driverOn, FORBIDDEN, INTERNET, makeInternet } from './internet.ts';

/** Prints what each target answers over HTTP, or how it fails. A fence that hangs shows as `timeout`. */
export const FETCH = `Promise.all(process.argv.slice(1).map((target) => new Promise((done) => {
  const request = require("http").get("http://" + target, { timeout: 30000, agent: false }, (response) =>
    response.on("data", (body) => done([target, String(body)])));
  request.on("error", ({ code }) => done([target, code])).on("timeout", () => done([target, "timeout"]));
}))).then((answers) => process.stdout.write(JSON.stringify(Object.fromEntries(answers)), () => process.exit()))`;

/** Asks the server in its argument for a name, over UDP. */
const ASK = `const resolver = new (require("dns").Resolver)({ timeout: 30000, tries: 1 });
resolver.setServers([process.argv[1]]);
resolver.resolve4("internet.test", (error, found) => console.log(error ? error.code : found[0]))`;

/** Node takes seconds to start under emulation. */
const PATIENTLY = { timeout: 120_000 };

const REFUSED = 'ECONNREFUSED';

const each = (targets, answer) => Object.fromEntries(targets.map((target) => [target, answer(target)]));
export const reached = (...addresses) => each(addresses, (address) => `reached ${address}`);
export const refused = (...targets) => each(targets, () => REFUSED);

export const fetchIn = async (guest, ...targets) =>
  JSON.parse(await guest.stdout(`node -e '${FETCH}' ${targets.join(' ')}`));

/**
 * What the network of every driver's guests must be like. `module` exports the driver as `name`, and `options` go
 * beside `dir`. `vital` is a file without which the fence cannot be set up. With `uid`, root becomes that user.
 * Returns what the tests share, for a driver to add its own.
 */
export function networkSuite({ module, name, options = {}, vital, uid = undefined, bootMs = 30_000 }) {
  const shared = {
    internet: undefined,
    dir: undefined,
    driver: undefined,
    guest: undefined,
    neighbour: undefined,
  };
  let folder;

  const onHost = async (script, ...args) =>
    (await shared.internet.host.run(process.execPath, '-e', script, ...args)).stdout.trim();
  const fetchOnHost = async (...targets) => JSON.parse(await onHost(FETCH, ...targets));

  beforeAll(async () => {
    shared.internet = await makeInternet();
    folder = mkdtempSync(join(tmpdir(), 'tender-test-'));
    if (uid !== undefined) chownSync(folder, uid, uid);
    const dir = (shared.dir = join(folder, "a user's machines"));
    shared.driver = await driverOn(shared.internet.host, { module, name, options: { ...options, dir }, uid });
    shared.guest = await bootGuest(shared.driver, {
      userData: `#!/bin/bash\nexec 3<>/dev/tcp/internet.test/80; echo $'GET / HTTP/1.0\\r\\n\\r' >&3; tail -1 <&3 >/tmp/first`,
    });
    const allow = ['192.168.7.7/32', '10.0.0.0/8', '127.0.0.0/8', '0.0.0.0/8', '11.22.33.2/32'];
    shared.neighbour = await bootGuest(shared.driver, { spec: machineSpec({ allow }) });
  }, bootMs);

  afterAll(async () => {
    await Promise.all([shared.guest?.stop(), shared.neighbour?.stop()]);
    for (const id of (await shared.driver?.list()) ?? []) await shared.driver.destroy(id);
    await shared.internet?.stop();
    if (folder) rmSync(folder, { recursive: true, force: true });
  });

  test('the internet is reached by name and by address, from user data on', async () => {
    expect(await shared.guest.stdout('cat /tmp/first')).toBe(`reached ${INTERNET}`);
    expect(await fetchIn(shared.guest, 'internet.test', INTERNET, 'missing.test')).toEqual({
      ...reached(INTERNET),
      'internet.test': `reached ${INTERNET}`,
      'missing.test': 'ENOTFOUND',
    });
    expect(await shared.guest.stdout('RES_OPTIONS=use-vc getent hosts internet.test')).toContain(INTERNET);
  });

  test('megabytes go up and come down', async () => {
    writeFileSync(join(shared.internet.files, 'big'), Buffer.alloc(8 * MIB), { mode: 0o644 });
    const script = `const { get, request } = require("http"), url = "http://internet.test/big";
      get(url, { agent: false }, (down) => down.pipe(request(url, { method: "PUT", agent: false }, (up) => up.pipe(process.stdout))))`;
    expect(await shared.guest.stdout(`node -e '${script}'`)).toBe(String(8 * MIB));
  });

  test('git clones', async ({ skip }) => {
    if (!(await shared.guest.stdout('command -v git'))) skip('this guest has no git');
    const cwd = join(shared.internet.files, 'project');
    mkdirSync(cwd);
    const commit = 'git -c user.name=a -c user.email=a@b commit -qm first';
    const script = `git init -q; echo hello >README; git add README; ${commit}; git update-server-info`;
    execFileSync('sh', ['-ec', script], { cwd, env: { PATH: process.env.PATH } });
    const cloned = await shared.guest.run(
      'git clone -q http://internet.test/project/.git && cat project/README',
    );
    expect(cloned).toMatchObject({ code: 0, stdout: 'hello\n' });
  });

  test('the host, its LAN and special ranges refuse at once, whatever a name resolves to', async () => {
    const addresses = Object.values(FORBIDDEN);
    expect(await fetchOnHost(...addresses, 'private.test')).toEqual({
      ...reached(...addresses),
      'private.test': `reached ${FORBIDDEN.lanPrivate}`,
    });
    const targets = [...addresses, 'private.test', '0.0.0.0', GUEST_NETWORK.gateway, GUEST_NETWORK.dns];
    expect(await fetchIn(shared.guest, ...targets)).toEqual(refused(...targets));
  });

  test("UDP goes to the host's resolver and nowhere else", async () => {
    const ask = (server) => shared.guest.stdout(`node -e '${ASK}' ${server}`);
    expect(await Promise.all([onHost(ASK, INTERNET), ask(GUEST_NETWORK.dns), ask(INTERNET)])).toEqual([
      INTERNET,
      INTERNET,
      REFUSED,
    ]);
  });

  test('a neighbour is out of reach, at each of its addresses', async () => {
    const script = `require("http").createServer((_, response) => response.end("neighbour")).listen(8080, () =>
      console.log(Object.values(require("os").networkInterfaces()).flat().filter((each) => each.family === "IPv4").map((each) => each.address + ":8080").join(" ")))`;
    const server = shared.neighbour.run(`node -e '${script}'`);
    onTestFinished(() => void server.child.kill());
    await expect.poll(() => server.output.stdout, PATIENTLY).toContain('\n');
    const own = server.output.stdout.trim().split(' ');
    expect(await fetchIn(shared.neighbour, ...own)).toEqual(each(own, () => 'neighbour'));
    const targets = [...own, `${GUEST_NETWORK.gateway}:8080`, `${FORBIDDEN.hostPublic}:8080`];
    expect(await fetchIn(shared.guest, ...targets)).toEqual(refused(...targets));
  });

  test("an allowed range opens, but never onto the host's loopback", async () => {
    const open = [FORBIDDEN.lanPrivate, FORBIDDEN.routedPrivate, FORBIDDEN.hostPublic, INTERNET];
    const closed = [FORBIDDEN.hostPrivate, FORBIDDEN.linkLocal, GUEST_NETWORK.gateway, GUEST_NETWORK.dns];
    expect(await fetchIn(shared.neighbour, ...open, ...closed)).toEqual({
      ...reached(...open),
      ...refused(...closed),
    });
  });

  test('an address or a LAN that the host gains later is refused too', async () => {
    const { host, world } = shared.internet;
    const [own, lan] = ['11.66.0.2', '11.66.0.7'];
    world.sh(`ip address add ${lan}/32 dev wan`);
    expect(await fetchIn(shared.guest, lan)).toEqual(reached(lan));
    // The first route is as a VPN's, and no LAN.
    host.sh(`ip route add 0.0.0.0/1 dev wan; ip address add ${own}/24 dev wan`);
    await expect
      .poll(() => fetchIn(shared.guest, own, lan, INTERNET), PATIENTLY)
      .toEqual({ ...refused(own, lan), ...reached(INTERNET) });
    expect(await fetchOnHost(own, lan)).toEqual(reached(own, lan));
  });

  test('where the fence cannot be set up, there is no guest', async () => {
    const { host } = shared.internet;
    const broken = join(folder, 'broken');
    // It fails both as a shell script and in Node.
    writeFileSync(broken, '#!/bin/sh\nbroken_on_purpose\n');
    chmodSync(broken, 0o755);
    await host.run('mount', '--bind', broken, vital);
    onTestFinished(async () => void (await host.run('umount', vital)));
    const spec = machineSpec();
    await expect(shared.driver.start(spec)).rejects.toMatchObject({
      reason: 'StartFailed',
      message: expect.stringContaining('broken_on_purpose'),
    });
    expect(await shared.driver.list()).not.toContain(spec.id);
  });

  return shared;
}
