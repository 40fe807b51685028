import { once } from 'node:events';
import { renameSync } from 'node:fs';
import { get } from 'node:http';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import Libsql from 'libsql';
import { expect, onTestFinished, test } from 'vitest';
import { newUser } from '../support/tender.ts';

async function ask(target, path) {
  const [response] = await once(
    target.home ? get({ socketPath: join(target.home, 'daemon.sock'), path }) : get(target + path),
    'response',
  );
  return `${response.statusCode} ${await text(response)}`;
}

async function monitored() {
  const user = newUser({ env: { TENDER_MONITOR: '0' } });
  await user.ok('up');
  const { monitor: url } = await user.json('status');
  const health = () => ask(user, '/healthz');
  expect(await health()).toBe('200 ok');
  return { user, url, health };
}

test('rentals show in the metrics, and in the log under their name on both sides', async () => {
  const { user, url } = await monitored();
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  await user.ok('run --hold --name kept --mem 512M');
  await user.ok('run --name brief -- true');
  await user.ok('run -n other --name brief -- true');
  expect((await user.tender('run --name huge --cpus 999 -- true')).code).toBe(125);

  const metrics = await ask(url, '/metrics');
  expect(metrics.split('\n')).toEqual(
    expect.arrayContaining([
      'tender_rentals_total{outcome="held"} 3',
      'tender_rentals_total{outcome="released"} 2',
      'tender_rentals_total{outcome="failed"} 1',
      'tender_time_to_held_seconds_bucket{le="60"} 3',
      'tender_contracts{phase="Held"} 1',
      'tender_bid_phases_total{phase="Won"} 3',
      'tender_bidder_sold_guests{bidder="local-1"} 1',
      `tender_bidder_sold_memory_bytes{bidder="local-1"} ${512 * 2 ** 20}`,
      'tender_check_passing{check="bidding"} 1',
    ]),
  );
  expect(metrics).not.toMatch(/kept|brief|other|did:|NaN/);
  expect(await ask(url, '/tender/v1/status')).toMatch(/^404/);
  expect(await ask(url, '/tender/v1/health')).toMatch(/^404/);

  const lines = (await user.ok('logs --contract brief -o json'))
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const phases = (msg) => [...new Set(lines.filter((line) => line.msg === msg).map(({ phase }) => phase))];
  expect(phases('contract moved on')).toEqual(['Requesting', 'Held', 'Releasing', 'Released']);
  expect(phases('bid moved on')).toEqual(['Offered', 'Reserved', 'Won', 'Ended']);
  expect(phases('machine moved on')).toContain('Running');
  expect(new Set(lines.map(({ contract }) => contract))).toEqual(new Set(['brief']));
  expect(new Set(lines.flatMap(({ rfp }) => rfp ?? [])).size).toBe(1);

  const following = user.tender('logs -f --tail 1 --contract kept');
  await following.said('kept');
  await user.ok('release kept');
  await following.said('phase="Released"');
});

test('a component that cannot work fails /healthz and /readyz, and the port keeps the reason to itself', async () => {
  const { user, url, health } = await monitored();
  await user.change('bidder local-1', { guestControlPlaneRef: { name: 'absent' } }, 'Starting');
  await expect
    .poll(health)
    .toMatch(/^503.*\[-]components failed: bidder\/local-1: waiting for guestcontrolplane\/absent/s);
  expect(await user.ok('status')).toContain('The check "components" fails: bidder/local-1');
  const shown = await ask(url, '/readyz');
  expect(shown).toMatch(/^503.*\[-]components failed/s);
  expect(shown).not.toContain('local-1');
  expect(await ask(url, '/livez')).toBe('200 ok');
  await user.change('bidder local-1', { suspend: true }, 'Suspended');
  expect(await ask(url, '/readyz')).toBe('200 ok');
});

test('a bidder fails its check while it has no stream, no repo to write to or no disk, and bids again after', async () => {
  const { user, health } = await monitored();
  const streams = [{ serverRef: { name: 'local' } }];
  await user.change('bidder local-1', { delivery: 'both', streams, heartbeatIntervalSeconds: 5 });
  for (const [component, check] of [
    ['relay local', /\[-]streams failed: bidder\/local-1: it has had no stream from http/],
    ['pds local', /\[-]bidding failed: bidder\/local-1: it cannot write to its repo/],
  ]) {
    await user.change(component, { suspend: true }, 'Suspended');
    await expect.poll(health).toMatch(check);
    await user.change(component, { suspend: false });
    await expect.poll(health).toBe('200 ok');
  }
  await user.ok('run -- true');
  await user.change('bidder local-1', { diskReserve: '999T' });
  expect(await health()).toMatch(/\[-]bidding failed: bidder\/local-1: its disk has \d+M free/);
  await user.ok('drain');
  await expect.poll(health).toBe('200 ok');
});

test('a bidder with no backend that works fails its check', async () => {
  const user = newUser({ env: { TENDER_BACKEND: 'firecracker', TENDER_FIRECRACKER: '/absent' } });
  await user.ok('get bidders');
  await expect
    .poll(() => ask(user, '/healthz'))
    .toMatch(/\[-]bidding failed: .*no backend works \(firecracker/);
});

test('a database that cannot be written, or has gone, fails its check', async () => {
  const { user, health } = await monitored();
  for (const [check, name] of [
    ['store', 'store.db'],
    ['vault', 'vault/secrets.db'],
    ['databases', 'components/default/Pds-local/pds.db'],
  ]) {
    const file = join(user.home, name);
    const rival = new Libsql(file, { timeout: 5000 });
    rival.exec('BEGIN IMMEDIATE');
    await expect.poll(health).toContain(`[-]${check} failed: ${file} cannot be written`);
    rival.exec('ROLLBACK');
    renameSync(file, `${file}.away`);
    expect(await health()).toContain(`[-]${check} failed: ${file} has been removed`);
    renameSync(`${file}.away`, file);
    await expect.poll(health).toBe('200 ok');
  }
  expect(await user.ok('logs')).toMatch(/check failed check="store".*check passes again check="store"/s);
});

test('an address that is wrong or taken stops the start, and is named', async () => {
  const user = newUser();
  const taken = createServer().listen(0, '127.0.0.1');
  await once(taken, 'listening');
  onTestFinished(() => void taken.close());
  for (const [address, words] of [
    ['nowhere', 'TENDER_MONITOR is wrong: expected a port'],
    ['127.0.0.1:99999', 'TENDER_MONITOR is wrong: expected a port'],
    [`${taken.address().port}`, 'of 127.0.0.1: it is in use'],
  ])
    expect((await user.tender('up', { env: { TENDER_MONITOR: address } })).stderr).toContain(words);
  await user.ok('up');
  expect((await user.tender('up', { env: { TENDER_MONITOR: '0' } })).stderr).toContain(
    'when the daemon starts',
  );
});
