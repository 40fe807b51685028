import { expect, test } from 'vitest';
import { MINUTE, SECOND } from '../../src/host/clock.ts';
import { INFRA_FINALIZER } from '../../src/infra/names.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Event } from '../../src/kinds/event.ts';
import { EphemeralInfra, Infra } from '../../src/kinds/infra.ts';
import { NSID } from '../../src/market/nsid.ts';
import { hasInterop } from '../support/interop.ts';
import { keyOf } from '../support/market.ts';
import { requested, soon, startMirror } from '../support/mirror.ts';
import { validateAsPeer } from '../support/peer-lexicons.ts';
import { quiet } from '../support/runtime.ts';

test('progress is written once a minute, an ending at once, and "ended" when the machine is gone', async () => {
  const world = await startMirror({ bidders: [{}] });
  await world.synced({ contracts: [requested('web', { mem: '1Gi' })] });
  await soon(world.object).toMatchObject({ status: { phase: 'Deployed' } });
  await quiet();
  await world.clock.advance(MINUTE - 1);
  expect(await world.record()).toMatchObject({
    contracts: [{ name: 'web', state: 'requested', mem: '1G' }],
    status: { phase: 'deploying' },
  });
  expect(await world.index()).toMatchObject({ live: [{ collection: NSID.infra, rkey: 'shop' }] });
  await world.clock.advance(1);
  const item = { winner: world.bidder.did, receipt: expect.stringContaining(NSID.receipt) };
  await soon(world.record).toMatchObject({ status: { phase: 'deployed', contracts: [item] } });

  const destroy = world.bidder.driver.hangNext('destroy');
  await world.store.delete(Infra, keyOf('shop'));
  await soon(world.record).toMatchObject({ status: { phase: 'deleting', endReason: 'deleted' } });
  expect((await world.index()).live).toHaveLength(1);
  destroy();
  await soon(world.object).toBeUndefined();
  expect((await world.record()).status).toMatchObject({
    phase: 'ended',
    contracts: [{ ...item, phase: 'released' }],
  });
  expect(await world.index()).toMatchObject({
    live: [],
    recentEnded: [{ rkey: 'shop', endReason: 'deleted' }],
  });
});

test('a repo that is down holds up no rental and no release, and a deletion for a minute', async () => {
  const world = await startMirror({ bidders: [{}] });
  await world.synced({});
  world.reach.get.mockRejectedValue(new Error('no route'));
  await world.declare({ contracts: [requested('web')] });
  await soon(world.object).toMatchObject({ status: { phase: 'Deployed' } });
  await soon(() => world.requester.list(Event)).toMatchObject([
    { reason: 'RecordUnavailable', message: expect.stringContaining('no route') },
  ]);
  await world.store.delete(Infra, keyOf('shop'));
  await soon(() => world.requester.list(ComputeContract)).toEqual([]);
  expect(world.bidder.driver.machines.size).toBe(0);
  expect(await world.object()).toBeDefined();
  await soon(() => world.clock.advance(10 * SECOND).then(() => world.object())).toBeUndefined();
});

test('a deletion waits no longer for a repo that has been down for long', async () => {
  const world = await startMirror();
  await world.synced({});
  world.reach.get.mockClear().mockRejectedValue(new Error('no route'));
  await expect
    .poll(() => world.clock.advance(5 * MINUTE).then(() => world.reach.get.mock.calls.length), {
      interval: 20,
    })
    .toBeGreaterThan(11);
  await world.store.delete(Infra, keyOf('shop'));
  const deletedAt = world.clock.now();
  await soon(async () => (await world.object()).metadata.finalizers).not.toContain(INFRA_FINALIZER);
  while (world.clock.now() - deletedAt < 80 * SECOND)
    await quiet().then(() => world.clock.advance(10 * SECOND));
  await soon(world.object).toBeUndefined();
});

test('what is over a limit is named, and an object without spec.record is left alone', async () => {
  const world = await startMirror();
  const entries = (length, more) => Array.from({ length }, (_, i) => ({ name: `m${i}`, ...more }));
  await world.declare({ record: undefined });
  await soon(world.object).toMatchObject({
    metadata: { finalizers: [INFRA_FINALIZER] },
    status: { phase: 'Staged' },
  });
  for (const [spec, reason, said] of [
    [{ contracts: entries(65) }, 'TooManyEntries', '65'],
    [{ description: 'é'.repeat(513) }, 'TooLarge', 'description'],
    [{ contracts: entries(1, { userData: 'é'.repeat(32_769) }) }, 'TooLarge', 'userData of m0'],
    [{ contracts: entries(14, { userData: '#'.repeat(65_536) }) }, 'TooLarge', 'entries'],
    [
      { contracts: entries(1, { releaseRequestedAt: '2030-01-01T00:00:00-00:00' }) },
      'Unpublishable',
      'releaseRequestedAt',
    ],
  ]) {
    await world.declare(spec);
    await soon(world.condition).toMatchObject({ reason, message: expect.stringContaining(said) });
  }
  expect(world.requesterOf).not.toHaveBeenCalled();
  await world.synced({ description: 'é'.repeat(512), contracts: entries(64) });
});

test("an EphemeralInfra's deadline follows its record, which ends with it", async () => {
  const world = await startMirror({ kind: EphemeralInfra });
  await world.synced({ ttlSeconds: 90, endWhen: 'Deadline' });
  await world.edit({ ttlSeconds: 120 });
  await world.minute();
  const expiresAt = new Date(Date.parse((await world.record()).createdAt) + 2 * MINUTE).toISOString();
  await soon(world.index).toMatchObject({ live: [{ collection: NSID.ephemeralInfra, expiresAt }] });
  await world.minute();
  await soon(world.object).toBeUndefined();
  expect((await world.record()).status).toMatchObject({ phase: 'ended', endReason: 'deadline', expiresAt });
});

test.skipIf(!hasInterop).each([Infra, EphemeralInfra])(
  'other implementations find all that is written for $kind valid',
  async (kind) => {
    const world = await startMirror({ kind, bidders: [{}] });
    const web = requested('web', {
      mem: 1024,
      tunnels: [{ tag: 'http', port: 80 }],
      bidderDids: [world.bidder.did],
    });
    await world.synced({
      description: 'all',
      contracts: [web, { name: 'job', computeKind: 'deno', net: true, userData: '1' }],
    });
    await soon(world.object).toMatchObject({ status: { phase: 'Deployed' } });
    await world.store.delete(kind, keyOf('shop'));
    await soon(world.object).toBeUndefined();
    const written = world.reach.swap.mock.calls.map(([, , value]) => ({ value }));
    expect(written.length).toBeGreaterThanOrEqual(5);
    expect(validateAsPeer(written)).toEqual([]);
    expect(() => validateAsPeer([{ value: { ...written[0].value, contracts: [{}] } }])).toThrow('name');
  },
);
