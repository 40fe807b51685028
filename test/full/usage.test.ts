import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { newUser } from '../support/tender.ts';

test('renter and seller show the same figures, which are those of the records and outlast the objects', async () => {
  const user = newUser();
  await user.ok('run -n other --name a --cpus 1 --mem 512M --disk 2G -- true');
  await user.ok('verify -n other a --export chain.json');
  await user.ok('delete -n other contract a');
  const chain = JSON.parse(readFileSync(join(user.cwd, 'chain.json'), 'utf8'));
  const timeOf = (type) => Date.parse(chain.find(({ value }) => value.$type.endsWith(type)).value.createdAt);
  const hours = (timeOf('vm.delete') - timeOf('market.receipt')) / 3_600_000;
  expect(hours).toBeGreaterThan(0);

  const { complete, accounts } = await user.json('usage --since 1h');
  const [rented, sold] = accounts;
  const total = {
    rentals: 1,
    running: 0,
    hours,
    cpuHours: hours,
    memGibHours: hours / 2,
    diskGibHours: hours * 2,
  };
  expect([complete, accounts.length]).toEqual([true, 2]);
  expect(rented).toMatchObject({ side: 'rented', rows: [{ peer: sold.did, ...total }], total });
  expect(sold).toMatchObject({ side: 'sold', rows: [{ peer: rented.did, ...total }], total });

  const table = await user.ok(`usage --by month --peer ${sold.did}`);
  expect(table).toMatch(new RegExp(`Rented by .*\nMONTH +PEER .*\n\\d{4}-\\d\\d +${sold.did} +1 `));
  expect(table).not.toContain('Sold');

  const [bidder] = (await user.json('get bidders')).items;
  const input = JSON.stringify({
    ...bidder,
    metadata: { name: 'broken' },
    spec: { ...bidder.spec, accountRef: { path: 'none' } },
    status: undefined,
  });
  await user.ok('apply -f -', { input });
  expect(await user.tender('usage')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('Sold by bidder/local-1'),
    stderr: expect.stringMatching(/incomplete\n +bidder\/broken: it is not running/),
  });
});

test('a bad period is refused before a daemon starts', async () => {
  const user = newUser();
  const faults = {
    '--since 2026-02-30': 'Give a month, date or time',
    '--until 2026': 'Give a month, date or time',
    '--since 2999-01': 'in the future',
    '--since 2020-01-01T01:00+01:00 --until 2020-01-01': 'must be before --until',
  };
  const refusals = Object.entries(faults).map(async ([flags, fault]) =>
    expect(await user.tender(`usage ${flags}`)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(fault),
    }),
  );
  await Promise.all(refusals);
  expect(await user.json('status')).toMatchObject({ running: false });
});
