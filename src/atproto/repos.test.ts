import { expect, test } from 'vitest';
import { startNetwork } from '../../test/support/network.ts';
import { atUri, recordCid } from './records.ts';
import { Repos } from './repos.ts';

const NOTE = 'com.example.note';
const did = 'did:web:a.test';
const uri = atUri(did, NOTE, 'a');

function reposAnswering(status, reply) {
  const http = { request: async () => ({ status, headers: {}, body: Buffer.from(JSON.stringify(reply)) }) };
  return new Repos({ http, directory: { service: async () => 'https://pds.test' } });
}

test.each([
  ['another CID', 200, { uri, cid: recordCid({}), value: { a: 1 } }, 'InvalidRecord'],
  ['another record', 200, { uri: atUri(did, NOTE, 'b'), value: {} }, 'InvalidRecord'],
  ['no value', 200, { uri }, 'InvalidReply'],
  ['a bare 404', 404, {}, 'HttpError'],
  ['an unknown repo', 400, { error: 'RepoNotFound' }, 'RepoNotFound'],
])('a reply with %s is an error, not an absence', async (_, status, reply, reason) => {
  await expect(reposAnswering(status, reply).get(uri)).rejects.toMatchObject({ reason });
});

test('a listing without end is refused', async () => {
  const repos = reposAnswering(200, { records: [{ uri, value: {} }], cursor: 'more' });
  await expect(repos.list(did, NOTE)).rejects.toMatchObject({ reason: 'TooLarge' });
});

test('a listing spans pages, whether they fill by count or by size', async () => {
  const { repos, newAccount } = await startNetwork();
  const account = await newAccount();
  await account.write(
    Array.from({ length: 200 }, (_, n) => ({
      action: 'create',
      collection: NOTE,
      rkey: `k${n}`,
      value: { n },
    })),
  );
  for (const rkey of ['x', 'y', 'z']) await account.put(NOTE, rkey, { text: rkey.repeat(900_000) });
  const uris = (await repos.list(account.did, NOTE)).map((record) => record.uri);
  expect([uris.length, new Set(uris).size]).toEqual([203, 203]);
});

test('a record is absent only while its PDS can say so', async () => {
  const { repos, newAccount, pds } = await startNetwork();
  const missing = atUri((await newAccount()).did, NOTE, 'a');
  expect(await repos.get(missing)).toBeUndefined();
  await pds.stop();
  await expect(repos.get(missing)).rejects.toMatchObject({ reason: 'Unreachable' });
});
