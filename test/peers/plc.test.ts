import { P256Keypair, Secp256k1Keypair } from '@atproto/crypto';
import { parseCid } from '@atproto/lex-data';
import * as plc from '@did-plc/lib';
import { describe, expect, test } from 'vitest';
import { startNetwork } from '../support/network.ts';
import { resolverOf } from './support.ts';

async function start() {
  const network = await startNetwork();
  return { network, client: new plc.Client(network.plcUrl), resolver: resolverOf(network).did };
}

/** Admits an audit log's entries one by one by their rules, and returns the CIDs that this nullifies. */
async function replay(did, audit) {
  let standing = [];
  const overruled = [];
  for (const entry of audit) {
    const { nullified } = await plc.assureValidNextOp(did, standing, entry.operation);
    overruled.push(...nullified.map(String));
    // Their next operation names this one by the CID that they compute.
    const { prev } = await plc.updateHandleOp(entry.operation, await P256Keypair.create(), 'next.test');
    expect(entry).toMatchObject({ did, cid: prev });
    standing = standing.filter(({ cid }) => !overruled.includes(String(cid)));
    standing.push({ ...entry, cid: parseCid(entry.cid), createdAt: new Date(entry.createdAt) });
  }
  return overruled;
}

test('the operations of our Pds are valid, before and after it moves', async () => {
  const { network, client } = await start();
  const { did } = await network.newCredentials();
  await network.pds.stop();
  await network.pds.start(0);

  const log = await client.getOperationLog(did);
  expect(log).toHaveLength(2);
  const data = await plc.validateOperationLog(did, log);
  expect(data).toEqual(await client.getDocumentData(did));
  expect(data.services.atproto_pds.endpoint).toBe(network.pds.url);
  expect(await plc.didForCreateOp(log[0])).toBe(did);
  expect(await replay(did, await client.getAuditableLog(did))).toEqual([]);

  const [genesis, move] = log;
  const alsoKnownAs = ['at://thief.test'];
  const validate = (...operations) => plc.validateOperationLog(did, operations);
  await expect(validate({ ...genesis, alsoKnownAs })).rejects.toThrow(plc.InvalidSignatureError);
  await expect(validate(genesis, { ...move, alsoKnownAs })).rejects.toThrow(plc.InvalidSignatureError);
  await expect(validate(genesis, move, move)).rejects.toThrow(plc.MisorderedOperationError);
  const other = await network.newCredentials();
  await expect(plc.validateOperationLog(other.did, log)).rejects.toThrow(plc.GenesisHashError);
});

test('their resolver reads from our document what the operations say', async () => {
  const { network, client, resolver } = await start();
  const { did, handle } = await network.newCredentials();
  const { verificationMethods } = await plc.validateOperationLog(did, await client.getOperationLog(did));
  const signingKey = verificationMethods.atproto;
  expect(await resolver.resolveAtprotoData(did)).toEqual({ did, handle, signingKey, pds: network.pdsUrl });
  expect(await resolver.resolve(`did:plc:${'a'.repeat(24)}`)).toBeNull();

  const document = await client.getDocument(did);
  expect(plc.def.didDocument.safeParse(document).error).toBeUndefined();
  for (const change of [{ id: `did:plc:${'a'.repeat(24)}` }, { verificationMethod: [{ id: '#atproto' }] }]) {
    expect(() => resolver.validateDidDoc(did, { ...document, ...change })).toThrow(/Poorly formatted/);
  }
});

describe.each([
  ['secp256k1', Secp256k1Keypair],
  ['P-256', P256Keypair],
])('a DID that their library makes with %s keys', (_, Keypair) => {
  async function register() {
    const started = await start();
    const [recovery, rotation, signing] = await Promise.all([1, 2, 3].map(() => Keypair.create()));
    const did = await started.client.createDid({
      signingKey: signing.did(),
      rotationKeys: [recovery.did(), rotation.did()],
      handle: 'alice.test',
      pds: 'https://pds.invalid',
      signer: rotation,
    });
    return { ...started, did, recovery, rotation, signing };
  }

  test('is registered, changed and deleted at our Plc', async () => {
    const { network, client, resolver, did, rotation, signing } = await register();
    expect(await network.directory.signingKey(did)).toBe(signing.did());

    const next = await Keypair.create();
    await client.updateHandle(did, rotation, 'bob.test');
    await client.updatePds(did, rotation, 'https://other.invalid');
    await client.updateAtprotoKey(did, rotation, next.did());
    await client.updateRotationKeys(did, rotation, [next.did()]);
    expect(await resolver.resolveAtprotoData(did)).toEqual({
      did,
      handle: 'bob.test',
      pds: 'https://other.invalid',
      signingKey: next.did(),
    });

    await expect(client.tombstone(did, rotation)).rejects.toThrow(/400/);
    await client.tombstone(did, next);
    expect(await plc.validateOperationLog(did, await client.getOperationLog(did))).toBeNull();
    await expect(client.getDocument(did)).rejects.toThrow(/410/);
  });

  test('is recovered by its higher key, and both sides agree on what that nullifies', async () => {
    const { client, did, recovery, rotation } = await register();
    const genesis = await client.getLastOp(did);
    await client.updateHandle(did, rotation, 'thief.test');
    await client.updatePds(did, rotation, 'https://thief.invalid');
    await client.sendOperation(did, await plc.updateHandleOp(genesis, recovery, 'back.test'));

    const audit = await client.getAuditableLog(did);
    expect(audit.map(({ nullified }) => nullified)).toEqual([false, true, true, false]);
    expect(await replay(did, audit)).toEqual([audit[1].cid, audit[2].cid]);

    const retort = await plc.updateHandleOp(genesis, rotation, 'again.test');
    await expect(client.sendOperation(did, retort)).rejects.toThrow(/400/);
    await expect(replay(did, [...audit, { operation: retort }])).rejects.toThrow(plc.InvalidSignatureError);
  });

  test('is not changed by an operation that was tampered with', async () => {
    const { client, did, rotation } = await register();
    const genesis = await client.getLastOp(did);
    const honest = await plc.updateHandleOp(genesis, rotation, 'bob.test');
    await expect(client.sendOperation(did, { ...honest, alsoKnownAs: [] })).rejects.toThrow(/400/);
    expect(await client.getOperationLog(did)).toEqual([genesis]);
  });
});
