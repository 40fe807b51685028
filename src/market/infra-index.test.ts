import { expect, test } from 'vitest';
import { startNetwork } from '../../test/support/network.ts';
import { newParty } from '../../test/support/party.ts';
import { timestamp } from '../host/clock.ts';
import { changeIndex, listing, unlisting } from './infra-index.ts';
import { NSID } from './nsid.ts';

const at = (rkey) => ({ collection: NSID.infra, rkey });
const entry = (rkey, more) => ({ ...at(rkey), createdAt: timestamp(0), writer: 'us', ...more });
const after = (changes) => changes.reduce((lists, change) => change(lists, 0), { live: [], recentEnded: [] });
const keys = (count) => Array.from({ length: count }, (_, index) => `k${index}`);

test('writers at once lose no entry, and a malformed index is left as it is', async () => {
  const party = await newParty(await startNetwork(), { bound: false });
  const stored = async () => (await party.repos.get(`at://${party.did}/${NSID.infra}/self`)).value;
  await Promise.all(keys(4).map((key) => changeIndex(party, listing(entry(key)))));
  expect((await stored()).index.live.map(({ rkey }) => rkey).toSorted()).toEqual(keys(4));

  await party.account.put(NSID.infra, 'self', { index: 'mine' });
  await expect(changeIndex(party, listing(entry('a')))).rejects.toMatchObject({ reason: 'InvalidIndex' });
  expect((await stored()).index).toBe('mine');
});

test('a full index takes another only in place of one that has expired', () => {
  const full = after(keys(256).map((key, i) => listing(entry(key, i === 0 && { expiresAt: timestamp(10) }))));
  expect(() => listing(entry('new'))(full, 9)).toThrow('256');
  expect(listing(entry('k7'))(full, 9)).toEqual(full);
  expect(listing(entry('new'))(full, 10).live.map(({ rkey }) => rkey)).toEqual([
    ...keys(256).slice(1),
    'new',
  ]);
});

test("the last 32 endings are kept, newest first, and another writer's entry stays", () => {
  const endings = keys(33).map((key, i) => unlisting(at(key), 'us', { endedAt: timestamp(i) }));
  const { live, recentEnded } = after([
    listing(entry('a', { writer: 'them' })),
    unlisting(at('a'), 'us'),
    ...endings,
    endings[32],
  ]);
  expect(live).toHaveLength(1);
  expect(recentEnded.map(({ rkey }) => rkey)).toEqual(keys(33).slice(1).toReversed());
});
