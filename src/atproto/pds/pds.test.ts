import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as CAR from '@atcute/car';
import { parseDidKey, P256PublicKey } from '@atcute/crypto';
import * as Repo from '@atcute/repo';
import { expect, test } from 'vitest';
import { subscribe } from '../../../test/support/firehose.ts';
import { startNetwork } from '../../../test/support/network.ts';
import { createAccount } from '../account.ts';
import { atUri, recordCid } from '../records.ts';
import { procedure, query } from '../xrpc.ts';

const NOTE = 'com.example.note';

async function start() {
  const network = await startNetwork();
  const { http, pdsUrl } = network;
  const { did, handle, password } = await network.newCredentials();
  const session = await procedure(http, pdsUrl, 'com.atproto.server.createSession', {
    identifier: did,
    password,
  });
  const write = (method, input, token = session.accessJwt) =>
    procedure(
      http,
      pdsUrl,
      `com.atproto.repo.${method}`,
      { repo: did, collection: NOTE, ...input },
      { token },
    );
  const read = (method, params) =>
    query(http, pdsUrl, `com.atproto.${method}`, params, { token: session.accessJwt });
  const exportRepo = async () =>
    (await http.request(`${pdsUrl}/xrpc/com.atproto.sync.getRepo?did=${did}`)).body;
  const publicKey = await P256PublicKey.importRaw(
    parseDidKey(await network.directory.signingKey(did)).publicKeyBytes,
  );
  return { ...network, did, handle, password, session, write, read, exportRepo, publicKey };
}

test('concurrent writes all land in a signed repo that others can verify', async () => {
  const { did, write, exportRepo, publicKey } = await start();
  const rkeys = Array.from({ length: 20 }, (_, n) => `k${n}`).toSorted();
  await Promise.all(rkeys.map((rkey) => write('createRecord', { rkey, record: { same: true } })));
  await write('deleteRecord', { rkey: rkeys.pop() });
  const carBytes = await exportRepo();
  expect(Array.from(Repo.fromUint8Array(carBytes), ({ rkey }) => rkey)).toEqual(rkeys);
  const { record } = await Repo.verifyRecord({ did, collection: NOTE, rkey: 'k3', publicKey, carBytes });
  expect(record).toEqual({ $type: NOTE, same: true });
});

test('links and bytes come back as they went in', async () => {
  const { repos, write } = await start();
  const record = { $type: NOTE, link: { $link: recordCid({}) }, bytes: { $bytes: 'AQID' }, text: 'é🙂' };
  const { uri } = await write('createRecord', { record });
  expect(await repos.get(uri)).toEqual({ uri, cid: recordCid(record), value: record });
});

test('rewriting a record leaves no old blocks behind', async () => {
  const { write, exportRepo } = await start();
  for (let beat = 0; beat < 10; beat++) await write('putRecord', { rkey: 'self', record: { beat } });
  expect([...CAR.fromUint8Array(await exportRepo())]).toHaveLength(3);
});

test('each commit event proves its records and names the state before it', async () => {
  const { http, pdsUrl, did, write, publicKey } = await start();
  const first = await write('putRecord', { rkey: 'a', record: { n: 1 } });
  await write('putRecord', { rkey: 'a', record: { n: 1 } });
  const second = await write('putRecord', { rkey: 'a', record: { n: 2 } });
  await write('deleteRecord', { rkey: 'a' });
  const { frames } = await subscribe(http, pdsUrl, 'cursor=0');
  await expect
    .poll(() => frames.map(({ type }) => type))
    .toEqual(['#identity', '#account', ...Array(4).fill('#commit')]);

  const commits = frames.slice(2).map(({ body }) => body);
  const path = `${NOTE}/a`;
  expect(JSON.parse(JSON.stringify(commits.map(({ ops }) => ops)))).toEqual([
    [],
    [{ action: 'create', path, cid: { $link: first.cid } }],
    [{ action: 'update', path, cid: { $link: second.cid }, prev: { $link: first.cid } }],
    [{ action: 'delete', path, cid: null, prev: { $link: second.cid } }],
  ]);
  expect(commits.map(({ since }) => since)).toEqual([null, ...commits.slice(0, -1).map(({ rev }) => rev)]);
  expect(commits[1].prevData.$link).toBe(recordCid({ l: null, e: [] }));
  const proof = { did, collection: NOTE, rkey: 'a', publicKey, carBytes: commits[2].blocks.buf };
  expect((await Repo.verifyRecord(proof)).cid).toBe(second.cid);
});

test('a swap fails if the record or the repo has changed', async () => {
  const { write } = await start();
  const { cid, commit } = await write('putRecord', { rkey: 'a', record: { n: 1 }, swapRecord: null });
  await write('putRecord', { rkey: 'a', record: { n: 2 }, swapRecord: cid, swapCommit: commit.cid });
  for (const swap of [{ swapRecord: null }, { swapRecord: cid }, { swapCommit: commit.cid }]) {
    await expect(write('putRecord', { rkey: 'a', record: {}, ...swap })).rejects.toMatchObject({
      reason: 'InvalidSwap',
    });
  }
});

test("only the owner's access token can write", async () => {
  const { write, session, newAccount } = await start();
  const other = await newAccount();
  const input = { rkey: 'a', record: {} };
  const [header, , signature] = session.accessJwt.split('.');
  const claims = { sub: other.did, scope: 'com.atproto.access', exp: 2 ** 40 };
  const forged = [header, Buffer.from(JSON.stringify(claims)).toString('base64url'), signature].join('.');
  await expect(write('putRecord', { ...input, repo: other.did })).rejects.toMatchObject({ status: 403 });
  await expect(write('putRecord', input, '')).rejects.toMatchObject({ status: 401 });
  for (const token of [
    forged,
    session.refreshJwt,
    await other.serviceToken(other.did, 'com.atproto.repo.putRecord'),
  ]) {
    await expect(write('putRecord', { ...input, repo: other.did }, token)).rejects.toMatchObject({
      reason: 'InvalidToken',
    });
  }
});

test('malformed and oversized records are refused', async () => {
  const { write } = await start();
  for (const input of [
    { record: { $type: 'com.example.other' } },
    { record: { price: 1.5 } },
    { record: { link: { $link: 'nonsense' } } },
    { record: { text: 'x'.repeat(1_000_000) } },
    { record: [] },
    { record: {}, rkey: 'a/b' },
    { record: {}, collection: 'notes' },
  ]) {
    await expect(write('createRecord', input)).rejects.toMatchObject({
      status: 400,
      reason: 'InvalidRequest',
    });
  }
});

test('an account needs the invite code and a long password', async () => {
  const { http, pdsUrl, inviteCode, vault } = await startNetwork();
  const create = (change) =>
    createAccount(http, pdsUrl, { handle: 'a.test', password: 'p'.repeat(32), inviteCode, ...change });
  await expect(create({ inviteCode: 'guess' })).rejects.toMatchObject({ reason: 'InvalidInviteCode' });
  await expect(create({ password: 'p'.repeat(31) })).rejects.toMatchObject({ reason: 'InvalidPassword' });
  vault.delete('invite-code');
  await expect(create({ inviteCode: '' })).rejects.toMatchObject({ reason: 'InvalidInviteCode' });
});

test('the server describes its accounts and repos', async () => {
  const { did, handle, write, read } = await start();
  const { commit } = await write('putRecord', { rkey: 'a', record: {} });
  expect(await read('server.describeServer')).toMatchObject({ inviteCodeRequired: true });
  expect(await read('server.getSession')).toMatchObject({ did, handle });
  expect(await read('identity.resolveHandle', { handle })).toEqual({ did });
  expect(await read('repo.describeRepo', { repo: handle })).toMatchObject({
    didDoc: { id: did },
    collections: [NOTE],
  });
  expect(await read('sync.getLatestCommit', { did })).toEqual(commit);
  expect(await read('sync.getRepoStatus', { did })).toEqual({ did, active: true, rev: commit.rev });
  expect(await read('sync.listRepos')).toEqual({
    repos: [{ did, active: true, head: commit.cid, rev: commit.rev }],
  });
  await expect(read('server.getServiceAuth', { aud: did, exp: 2 ** 40 })).rejects.toMatchObject({
    reason: 'BadExpiration',
  });
});

test('a restart keeps repos and sessions, and no secret is on disk', async () => {
  const { dir, pds, plc, vault, password, write, exportRepo } = await start();
  await write('putRecord', { rkey: 'a', record: {} });
  const before = await exportRepo();
  await Promise.all([pds.stop(), plc.stop()]);
  await pds.start();
  expect(await exportRepo()).toEqual(before);
  await write('putRecord', { rkey: 'b', record: {} });
  const files = readdirSync(join(dir, 'pds')).map((name) => readFileSync(join(dir, 'pds', name), 'latin1'));
  expect([password, ...vault.values()].filter((secret) => files.join().includes(secret))).toEqual([]);
});

test('a PDS that comes back at another address is found there', async () => {
  const { pds, repos, did, write } = await start();
  await write('putRecord', { rkey: 'a', record: {} });
  await pds.stop();
  await pds.start(0);
  expect(await repos.get(atUri(did, NOTE, 'a'))).toBeDefined();
});
