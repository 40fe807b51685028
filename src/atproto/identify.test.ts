import { expect, test } from 'vitest';
import { askingDomain, identify } from './identify.ts';

const [did, other] = ['did:web:me.test', 'did:web:other.test'];
const directory = {
  resolve: async (asked) => (asked === did ? { alsoKnownAs: ['at://Me.test', 'at://old.test'] } : undefined),
  service: async () => 'https://pds.test/',
};
const pointingTo = (target) => async () => target;

test('a handle counts only if it and its DID name each other', async () => {
  const identity = { did, handle: 'me.test', pdsUrl: 'https://pds.test' };
  expect(await identify(directory, pointingTo(did), 'me.test')).toEqual(identity);
  expect(await identify(directory, pointingTo(did), did)).toEqual(identity);
  expect(await identify(directory, pointingTo(other), did)).toEqual({ ...identity, handle: undefined });
  await expect(identify(directory, pointingTo(did), 'old.test')).rejects.toMatchObject({
    reason: 'WrongHandle',
  });
  for (const target of [other, undefined])
    await expect(identify(directory, pointingTo(target), 'me.test')).rejects.toMatchObject({
      reason: 'UnknownIdentity',
    });
});

test("a domain's TXT record comes before its web server, and two that disagree are refused", async () => {
  const request = async (url) => ({
    status: url === 'https://me.test/.well-known/atproto-did' ? 200 : 404,
    body: Buffer.from(`${other}\n`),
  });
  const ask = (...texts) =>
    askingDomain({ request }, async (name) => (name === '_atproto.me.test' ? texts : []))('me.test');
  expect(await ask(['v=spf1'], ['did=', did])).toBe(did);
  expect(await ask(['v=spf1'])).toBe(other);
  await expect(ask([`did=${did}`], [`did=${other}`])).rejects.toMatchObject({ reason: 'WrongHandle' });
});
