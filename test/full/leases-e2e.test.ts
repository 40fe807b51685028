import { expect, test } from 'vitest';
import { getMachine } from '../../src/client/index.ts';
import { HOUR } from '../../src/host/clock.ts';
import { API_VERSION } from '../../src/kinds/names.ts';
import { newUser } from '../support/tender.ts';

const SLOWLY = { interval: 500, timeout: 90_000 };

test('a vanished renter loses its unheld machine, and keeps those that it held, extended or declared', async () => {
  const [seller, renter] = [newUser(), newUser()];
  await seller.ok(
    'up --profile network,bidder --address 127.0.0.1 --cpus 4 --mem 4G --backend namespace --shared-kernel trusted --max-lifetime 2d',
  );
  await renter.ok(['join', /tender1\S+/.exec(await seller.ok('invite --for ann'))[0]]);
  const guests = async () =>
    Object.fromEntries((await seller.json('guests')).items.map((each) => [each.role, each.expiresAt]));
  const status = async (name) => (await renter.json(`get contract ${name}`)).status;

  const run = renter.tender([
    'run',
    '--name',
    'job',
    '--grace',
    '10s',
    '--',
    'sh',
    '-c',
    'echo started; sleep 1000',
  ]);
  await renter.ok('run --hold --name dev --ttl 1h');
  const spec = { contracts: [{ name: 'front', state: 'Requested', vmName: 'front' }] };
  const infra = { apiVersion: API_VERSION, kind: 'Infra', metadata: { name: 'web' }, spec };
  await renter.ok('apply --wait -f -', { input: JSON.stringify(infra) });
  expect(await renter.ok('why infra/web')).toContain('moved on for as long as it is wanted');

  const [, until] = /^dev now ends at (\S+)\n$/.exec(await renter.ok('extend dev --ttl 3h'));
  expect((Date.parse(until) - Date.now()) / HOUR).toBeCloseTo(3, 1);
  expect((await guests()).dev).toBe(until);
  const later = await (await getMachine('dev', { home: renter.home })).extend(4 * 3600);
  for (const [args, words] of [
    ['extend dev --ttl 3d', /still ends at .* at most 2d/],
    ['extend dev --ttl 1h', /already lasts until/],
    ['run --hold --grace 1m', /--grace.*--hold/],
    ['run --grace 1s', /at least 10s/],
  ]) {
    const { code, stderr } = await renter.tender(args);
    expect([code > 0, stderr]).toEqual([true, expect.stringMatching(words)]);
  }

  // It has outlived its first grace, so it was renewed.
  await run.said('started');
  const age = ({ lease, contract }) => Date.parse(lease.renewedAt) - Date.parse(contract.timestamps.network);
  await expect.poll(() => status('job').then(age), SLOWLY).toBeGreaterThan(10_000);

  // Frozen first, or it would start another daemon.
  run.child.kill('SIGSTOP');
  await renter.killDaemon();
  run.child.kill('SIGKILL');
  await expect.poll(guests, SLOWLY).toEqual({ dev: later.toISOString(), front: expect.any(String) });

  await expect.poll(() => status('job'), SLOWLY).toMatchObject({ phase: 'Released', reason: 'LeaseLapsed' });
  expect(await renter.ok('ssh dev -- echo here')).toBe('here\n');
  await renter.ok('down --release');
}, 240_000);
