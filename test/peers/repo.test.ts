import {
  cborToLex,
  cborToLexRecord,
  MemoryBlockstore,
  MST,
  readCarWithRoot,
  verifyProofs,
  verifyRecords,
  verifyRepoCar,
} from '@atproto/repo';
import { expect, test } from 'vitest';
import { query } from '../../src/atproto/xrpc.ts';
import { startNetwork } from '../support/network.ts';
import { create, edited, garbled, keys, NOTE, note, remove, resolverOf, update } from './support.ts';

const KEYS = keys(200);
const UPDATED = KEYS.filter((_, index) => index % 5 === 1);
const REMOVED = KEYS.filter((_, index) => index % 5 === 2);
const KEPT = KEYS.filter((rkey) => !REMOVED.includes(rkey));
const valueOf = (rkey) => (UPDATED.includes(rkey) ? update(rkey) : create(rkey)).value;

async function start({ filled = true } = {}) {
  const network = await startNetwork();
  const account = await network.newAccount();
  const { did } = account;
  if (filled) {
    await account.write(KEYS.map(create));
    await account.write([...UPDATED.map(update), ...REMOVED.map(remove)]);
  }
  const { signingKey: key, pds } = await resolverOf(network).did.resolveAtprotoData(did);
  async function download(method, params) {
    const reply = await fetch(
      `${pds}/xrpc/com.atproto.sync.${method}?${new URLSearchParams({ did, ...params })}`,
    );
    expect([reply.status, reply.headers.get('content-type')]).toEqual([200, 'application/vnd.ipld.car']);
    return new Uint8Array(await reply.arrayBuffer());
  }
  const prove = (rkey) => download('getRecord', { collection: NOTE, rkey });
  return { network, account, did, key, exported: () => download('getRepo'), prove };
}

test('an empty repo verifies', async () => {
  const { did, key, exported } = await start({ filled: false });
  expect((await verifyRepoCar(await exported(), did, key)).creates).toEqual([]);
});

test('an exported repo verifies, and holds every record and nothing else', async () => {
  const { did, key, exported } = await start();
  const car = await exported();
  const { creates, commit } = await verifyRepoCar(car, did, key);
  const records = creates.map(({ rkey, cid }) => [rkey, cborToLexRecord(commit.newBlocks.get(cid))]);
  expect(Object.fromEntries(records)).toEqual(Object.fromEntries(KEPT.map((rkey) => [rkey, valueOf(rkey)])));
  expect((await readCarWithRoot(car)).blocks.size).toBe(commit.newBlocks.size);
});

test('their tree of the same records has the same root', async () => {
  const { did, key, exported } = await start();
  const { creates, commit } = await verifyRepoCar(await exported(), did, key);
  const root = String(cborToLex(commit.newBlocks.get(commit.cid)).data);
  let tree = await MST.create(new MemoryBlockstore());
  for (const { collection, rkey, cid } of creates) {
    expect(String(await tree.getPointer())).not.toBe(root);
    tree = await tree.add(`${collection}/${rkey}`, cid);
  }
  expect(String(await tree.getPointer())).toBe(root);
});

test('bytes, links and text in a record reach them as such', async () => {
  const { account, did, key, exported } = await start({ filled: false });
  const link = 'bafyreidfayvfuwqa7qlnopdjiqrxzs6blmoeu4rujcjtnci5beludirz2a';
  const plain = { text: 'naïve 🚀', numbers: [0, -1, 2 ** 53 - 1], nested: { bb: null, a: true, é: [] } };
  await account.put(NOTE, 'mixed', { ...plain, bytes: { $bytes: 'AQID' }, link: { $link: link } });
  const [{ record }] = await verifyRecords(await exported(), did, key);
  expect(record).toMatchObject(plain);
  expect([[...record.bytes], String(record.link)]).toEqual([[1, 2, 3], link]);
});

test('an export that was tampered with is refused', async () => {
  const { network, did, key, exported } = await start();
  const car = await exported();
  const verify = async (bytes, signer = key) => verifyRepoCar(await bytes, did, signer);
  const { creates } = await verify(edited(car, () => {}));
  const commitOf = (blocks, root) => cborToLex(blocks.get(root));
  const stranger = await resolverOf(network).did.resolveAtprotoKey((await network.newAccount()).did);

  await expect(verify(car, stranger)).rejects.toThrow(/Invalid signature/);
  await expect(verify(garbled(car, 'key1 again'))).rejects.toThrow(/Not a valid CID for bytes/);
  await expect(
    verify(edited(car, (blocks, root) => blocks.add({ ...commitOf(blocks, root), rev: '3zzzzzzzzzzzz' }))),
  ).rejects.toThrow(/Invalid signature/);
  await expect(verify(edited(car, (blocks) => void blocks.delete(creates[0].cid)))).rejects.toThrow(
    /missing leaf/,
  );
  await expect(
    verify(edited(car, (blocks, root) => void blocks.delete(commitOf(blocks, root).data))),
  ).rejects.toThrow(/block not found/);
});

test('a proof shows each record, or its absence, and no other claim about it', async () => {
  const { did, key, exported, prove } = await start();
  const car = await exported();
  const { creates, commit } = await verifyRepoCar(car, did, key);
  for (const rkey of [...KEYS, 'a', 'z']) {
    const proof = await prove(rkey);
    const cid = creates.find((created) => created.rkey === rkey)?.cid ?? null;
    const claims = [cid, cid ? null : commit.cid].map((cid) => ({ collection: NOTE, rkey, cid }));
    const { verified, unverified } = await verifyProofs(proof, claims, did, key);
    expect([verified, unverified]).toEqual([[claims[0]], [claims[1]]]);
    expect(proof.length).toBeLessThan(car.length / 3);
  }
  const proof = await prove('key1');
  expect(await verifyRecords(proof, did, key)).toEqual([
    { collection: NOTE, rkey: 'key1', record: valueOf('key1') },
  ]);
  await expect(verifyRecords(garbled(proof, 'key1 again'), did, key)).rejects.toThrow(/Not a valid CID/);
});

test('a proof holds while the repo is being written', async () => {
  const { account, did, key, prove } = await start();
  const writing = Promise.all(keys(30).map((text) => account.put(NOTE, 'key0', note(text))));
  for (let round = 0; round < 30; round++) {
    expect(await verifyRecords(await prove('key0'), did, key)).toMatchObject([{ rkey: 'key0' }]);
  }
  await writing;
});

test('a proof is refused for a repo that is not here, and for a malformed key', async () => {
  const { network, did } = await start({ filled: false });
  const ask = (params) =>
    query(network.http, network.pdsUrl, 'com.atproto.sync.getRecord', { collection: NOTE, ...params });
  await expect(ask({ did: `did:plc:${'a'.repeat(24)}`, rkey: 'a' })).rejects.toMatchObject({
    reason: 'RepoNotFound',
  });
  await expect(ask({ did, rkey: 'a/b' })).rejects.toMatchObject({ reason: 'InvalidRequest' });
});
