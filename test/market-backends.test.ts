import { expect, test } from 'vitest';
import { MINUTE, SECOND } from '../src/host/clock.ts';
import { TenderError } from '../src/host/errors.ts';
import { Bid } from '../src/kinds/bid.ts';
import { QemuVM } from '../src/kinds/machine.ts';
import { auditChain } from '../src/market/audit.ts';
import { collectChain } from '../src/market/chain.ts';
import { NSID } from '../src/market/nsid.ts';
import { readListing } from '../src/market/offering.ts';
import { FakeDriver } from './support/fake-driver.ts';
import { hasInterop } from './support/interop.ts';
import { startMarket } from './support/market.ts';
import { validateAsPeer } from './support/peer-lexicons.ts';

const fake = (traits) => Object.assign(new FakeDriver(), traits);
const MISSING = { name: 'QEMU', status: 'failed', detail: 'there is no QEMU', fix: 'Install it.' };
const SANDBOX = { computeKind: 'deno', userData: 'console.log(1)' };

/** A market whose one bidder has a backend of each sort, and prefers the quickest. */
async function withBackends({ qemu: traits, bidWindowSeconds = 300, ...spec } = {}) {
  const driver = fake({ sharesKernel: true, flavors: [] });
  const qemu = fake({ flavors: ['node', 'full'], ...traits });
  const deno = fake({ sharesKernel: true, flavors: [] });
  const bidder = { driver, others: { qemu, deno }, sharedKernel: 'Trusted', backends: ['namespace', 'qemu'] };
  const market = await startMarket({
    bidders: [{ ...bidder, ...spec }],
    requester: { bidWindowSeconds },
  });
  const change = (fields) => {
    market.bidder.object = { ...market.bidder.object, spec: { ...market.bidder.object.spec, ...fields } };
    return market.bidder.restart();
  };
  const offering = async () => (await readListing(market.requester.party, market.bidder.did)).offering;
  /** Time passes only between one answer and the next question, so that a slow host does not look like a slow bidder. */
  const whilePreparing = () =>
    expect.poll(async () => {
      const status = await market.status();
      const age = market.clock.now() - Date.parse(status.preparation.lastSeenAt);
      if (status.reason === 'Preparing' && age < 2 * SECOND) await market.clock.advance(SECOND / 2);
      return status;
    });
  return { ...market, whilePreparing, namespace: driver, qemu, deno, change, offering };
}

/** A `prepare` that works until it is told how it ends. */
function slowBuild() {
  const build = {
    attempts: 0,
    prepare(_flavor, { onProgress, signal }) {
      if (build.built) return Promise.resolve();
      build.attempts++;
      build.say = onProgress;
      onProgress('fetching packages');
      return new Promise((resolve, reject) => {
        build.finish = () => resolve((build.built = true));
        build.fail = reject;
        signal.addEventListener('abort', reject);
      });
    },
  };
  return build;
}

test('each request gets the first backend that can serve it, and no other is probed', async () => {
  const market = await withBackends({ network: { allow: ['192.168.1.0/24'] } });
  await market.rent();
  expect([market.namespace.started.length, market.qemu.calls.check, market.deno.calls.check]).toEqual([
    1, 0, 0,
  ]);
  await market.rent({ isolation: 'vm' }, 'vm');
  expect(market.qemu.guest.spec).toMatchObject({ flavor: undefined, allow: ['192.168.1.0/24'] });
  await market.rent({ flavor: 'full' }, 'full');
  expect(market.qemu.guest.plan.steps.at(-1).name).toBe('cloud-init');
  expect(await market.bidder.list(QemuVM)).toHaveLength(2);

  await market.change({ backends: ['namespace'], network: undefined });
  const stream = await market.requester.instance.dial({ metadata: {}, status: await market.status('vm') }, 7);
  stream.destroy();
  for (const name of ['a', 'vm', 'full']) await market.release(name);
  await market.expectNothingLeft();
  expect(await market.expectStatus({ phase: 'Released' }, 'vm')).toMatchObject({ reason: 'Released' });
  expect(market.qemu.started).toHaveLength(2);
});

test('the offering and the status say what works, and follow the host', async () => {
  const market = await withBackends({ qemu: { findings: [MISSING] }, network: { allow: ['10.1.2.3/16'] } });
  await market.ask({ isolation: 'vm' });
  await market.expectStatus({ phase: 'Failed', reason: 'HostUnfit', next: 'Install it.' });
  await expect
    .poll(market.offering)
    .toMatchObject({ isolation: ['namespace'], backends: ['namespace', 'deno'], flavors: [] });
  const { status } = market.bidder.instance;
  expect(status.backends[1]).toMatchObject({ name: 'qemu', state: 'Unfit', next: 'Install it.' });
  expect(status.fence).toEqual({ allow: ['10.1.0.0/16'], deny: expect.arrayContaining(['169.254.0.0/16']) });
  await market.ask({ isolation: 'vm' }, 'b');
  await market.expectStatus({ reason: 'Unsupported', message: expect.stringContaining('sells no VMs') }, 'b');

  market.qemu.findings = [{ name: 'guest network', status: 'ok' }];
  await market.clock.advance(MINUTE);
  await market
    .eventually(market.offering)
    .toMatchObject({ isolation: ['namespace', 'vm'], flavors: ['node', 'full'] });
  expect(status.backends.slice(0, 2)).toMatchObject([
    { routeOut: false },
    { state: 'Works', routeOut: true },
  ]);
});

test('the first VM backend keeps the default rental warm, for as long as the bidder sells', async () => {
  const wishes = [];
  const market = await withBackends({ warm: 2, qemu: { keepWarm: (count) => wishes.push(count) } });
  await expect.poll(() => wishes).toEqual([2]);
  await market.bidder.instance.drain();
  expect(wishes).toEqual([2, 0]);
});

test.each([40, 86_400])(
  'a build is waited for, with its progress, and uses up neither the bid window nor a life of %i s',
  async (ttlSeconds) => {
    const build = slowBuild();
    const market = await withBackends({ qemu: { prepare: build.prepare }, bidWindowSeconds: 3 });
    const preparing = (line) => ({
      phase: 'Requesting',
      reason: 'Preparing',
      message: expect.stringContaining(line),
    });
    await market.ask({ isolation: 'vm', ttlSeconds });
    await market.expectStatus(preparing('fetching packages'));
    const began = market.clock.now();
    for (let step = 1; market.clock.now() < began + 6 * SECOND; step++) {
      build.say(`step ${step}`);
      await market.whilePreparing().toMatchObject(preparing(`step ${step}`));
    }
    build.finish();
    await market.whilePreparing().toMatchObject({ phase: 'Held' });
    const life = Date.parse((await market.status()).expiresAt) - market.clock.now();
    expect(life).toBeGreaterThanOrEqual(0.9 * ttlSeconds * SECOND);
    expect(build.attempts).toBe(1);
  },
);

test('a bidder by streams bids unasked once its build is done', async () => {
  const build = slowBuild();
  const market = await withBackends({ qemu: { prepare: build.prepare }, delivery: 'streams' });
  const statuses = async () => (await market.bidder.list(Bid)).map(({ status }) => status);
  await market.ask({ isolation: 'vm' });
  await expect.poll(statuses).toMatchObject([{ reason: 'Preparing' }]);
  build.finish();
  await market.eventually(statuses).toMatchObject([{ bid: expect.anything() }]);
});

test('a build that fails gives its cause and next step, and a later request begins another, which may never end', async () => {
  const build = slowBuild();
  const market = await withBackends({ qemu: { prepare: build.prepare } });
  await market.ask({ isolation: 'vm' });
  await market.expectStatus({ reason: 'Preparing' });
  build.fail(new TenderError('BuildFailed', 'the mirror is down', { next: 'Name another.' }));
  await market.whilePreparing().toMatchObject({
    phase: 'Failed',
    reason: 'HostUnfit',
    message: expect.stringContaining('the mirror is down'),
    next: 'Name another.',
  });
  expect(build.attempts).toBe(1);

  await market.ask({ isolation: 'vm', bidderDids: [market.bidder.did] }, 'b');
  await market.expectStatus({ reason: 'Preparing' }, 'b');
  expect(build.attempts).toBe(2);
  await market.requester.kill();
  await market.clock.advance(30 * MINUTE);
  await market.requester.restart();
  await market.expectStatus({ phase: 'Failed', reason: 'Preparing' }, 'b');
});

test.each(['at once', 'after a while'])(
  'a request goes to the next backend when a build fails %s, and so do later ones for a time',
  async (when) => {
    const build = slowBuild();
    const error = new TenderError('BuildFailed', 'there is no mirror');
    const prepare = when === 'at once' ? () => (build.attempts++, Promise.reject(error)) : build.prepare;
    const market = await withBackends({ backends: ['qemu', 'namespace'], qemu: { prepare } });
    await market.ask();
    if (when === 'at once') await market.expectStatus({ phase: 'Held' });
    else {
      await market.expectStatus({ reason: 'Preparing' });
      build.fail(error);
      await market.whilePreparing().toMatchObject({ phase: 'Held' });
    }
    await market.rent({}, 'b');
    expect([market.namespace.started.length, market.qemu.started.length, build.attempts]).toEqual([2, 0, 1]);

    market.qemu.prepare = async () => {};
    await market.clock.advance(10 * MINUTE);
    await market.rent({ bidderDids: [market.bidder.did] }, 'c');
    expect(market.qemu.started).toHaveLength(1);
  },
);

test('a backend that failed its probe is probed again for a request only if no other can serve', async () => {
  const market = await withBackends({ backends: ['qemu', 'namespace'], qemu: { findings: [MISSING] } });
  await market.rent();
  const probes = market.qemu.calls.check;
  await market.rent({}, 'b');
  expect(market.qemu.calls.check).toBe(probes);

  market.qemu.findings = [];
  market.namespace.findings = [MISSING];
  await market.bidder.instance.backends[0].check({ afresh: true });
  await market.rent({}, 'c');
  expect(market.qemu.started).toHaveLength(1);
});

test('an operator can keep sandboxes from others, or sell none', async () => {
  const market = await withBackends({ sandboxes: 'Operator' });
  await market.ask(SANDBOX);
  await market.expectStatus({ phase: 'Failed', reason: 'OperatorOnly' });
  await market.change({ sandboxes: 'None', operator: market.requester.did });
  await expect.poll(market.offering).toMatchObject({ backends: ['namespace', 'qemu'] });
  await market.ask(SANDBOX, 'b');
  await market.expectStatus({ phase: 'Failed', message: expect.stringContaining('sells no sandboxes') }, 'b');
  expect(market.deno.started).toEqual([]);
});

test('a sandbox that has finished takes no room, even after a restart', async () => {
  const market = await withBackends({ maxConcurrentGuests: 1 });
  for (const name of ['a', 'b']) {
    await market.ask(SANDBOX, name);
    await market.expectStatus({ reason: 'Running' }, name);
    market.deno.finish();
    await market.eventually(() => market.status(name)).toMatchObject({ phase: 'Held' });
  }
  await market.bidder.restart();
  await market.rent({}, 'c');
  await market.ask(SANDBOX, 'd');
  await market.eventually(() => market.status('d')).toMatchObject({ reason: 'Full' });
  expect(market.deno.started).toHaveLength(2);
});

test('a bidder whose probe is slow is still heard when it declines', async () => {
  const market = await withBackends({ qemu: { findings: [MISSING] } });
  const resume = market.qemu.hangNext('check');
  await market.ask({ isolation: 'vm' });
  await expect.poll(() => market.qemu.calls.check).toBe(1);
  await market.clock.advance(6 * SECOND);
  resume();
  await market.eventually(market.status).toMatchObject({ phase: 'Failed', reason: 'HostUnfit' });
});

test('a bidder that is preparing holds up no other, and is not waited for unless it is trusted', async () => {
  const building = () => ({ driver: fake({ prepare: slowBuild().prepare }) });
  const market = await startMarket({ bidders: [building(), { ...building(), trusted: false }, {}] });
  expect((await market.rent()).contract.winner.did).toBe(market.bidders[2].did);
  await market.ask({ bidderDids: [market.bidders[1].did] }, 'b');
  await market.expectStatus({ phase: 'Failed', reason: 'Untrusted' }, 'b');
});

test('a VM and a sandbox that are lost say why', async () => {
  const market = await withBackends();
  const reasons = {
    GuestPoweroff: 'GuestPoweroff',
    VMMExited: 'GuestLost',
    OOMKilled: 'OutOfMemory',
    HostRebooted: 'HostRebooted',
  };
  for (const [loss, reason] of Object.entries(reasons)) {
    const name = loss.toLowerCase();
    await market.rent({ isolation: 'vm' }, name);
    market.qemu.die(loss);
    await market.eventually(() => market.status(name)).toMatchObject({ phase: 'Released', reason });
  }
  await market.ask(SANDBOX);
  await market.expectStatus({ reason: 'Running' });
  market.deno.die('HostRebooted');
  await market.eventually(market.status).toMatchObject({ phase: 'Failed', reason: 'HostRebooted' });
  expect(await market.bidder.terminations()).toHaveLength(5);
  await market.expectNothingLeft();
});

test('a sandbox has its two minutes whatever the ready timeout, across a restart, and its result is signed', async () => {
  const market = await withBackends({ sharedKernel: 'Operator' });
  const { deno, bidder, requester } = market;
  const resume = deno.hangNext('start');
  await market.ask({ ...SANDBOX, vmReadyTimeoutSec: 10 });
  await expect.poll(() => deno.calls.start).toBe(1);
  expect(await market.network.repos.list(bidder.did, NSID.onNetwork)).toEqual([]);
  resume();
  await market.expectStatus({ reason: 'Running' });
  expect(deno.guest.spec.program).toEqual({ source: 'console.log(1)', net: false, timeoutMs: 2 * MINUTE });
  await bidder.restart();
  await expect.poll(() => deno.calls.connect).toBe(2);
  await market.clock.advance(2 * MINUTE);
  const flood = '\0'.repeat(65_536);
  deno.finish({ exitCode: -1, stoppedBy: 'Time', stdout: flood, stderr: flood });
  await expect.poll(async () => (await market.status()).phase).toBe('Held');

  const { contract } = await market.status();
  expect(contract.sandbox).toMatchObject({ exitCode: -1, timedOut: true, stoppedBy: 'time' });
  expect(contract.sandbox.stdout === flood).toBe(true);
  expect(contract.sandbox.stderr.split('\n').at(-2)).toBe('tender: the program was stopped: its time was up');
  expect([deno.started.length, deno.machines.size]).toEqual([1, 0]);
  const chain = await collectChain(requester.party, contract);
  const { ok, records } = await auditChain(chain, requester.party);
  expect(ok).toBe(true);
  expect(records.find(({ uri }) => uri.includes(NSID.sandbox)).checked).toContain('signature');
  expect(chain.find(({ uri }) => uri.includes(NSID.onNetwork)).value).toMatchObject({ kind: 'sandbox' });
  expect(hasInterop ? validateAsPeer(chain) : []).not.toContain(NSID.sandbox);
  await market.release();
  await market.expectNothingLeft();
});

test('a sandbox whose bidder never tells its result is given back', async () => {
  const market = await withBackends();
  await market.ask({ ...SANDBOX, vmReadyTimeoutSec: 10 });
  await market.expectStatus({ reason: 'Running' });
  await market.clock.advance(160 * SECOND);
  await market.eventually(market.status).toMatchObject({ phase: 'Failed', reason: 'NoResult' });
  expect(market.deno.machines.size).toBe(0);
  await market.expectNothingLeft();
});
