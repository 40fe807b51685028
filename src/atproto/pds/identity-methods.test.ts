import { expect, test } from 'vitest';
import { startNetwork } from '../../../test/support/network.ts';
import { procedure } from '../xrpc.ts';

test('an account changes its own aliases, and nothing else of any identity', async () => {
  const network = await startNetwork();
  const [alice, bob] = [await network.newAccount(), await network.newAccount()];
  const sign = (change) => alice.procedure('com.atproto.identity.signPlcOperation', change);
  const submit = (signed, as = alice) => as.procedure('com.atproto.identity.submitPlcOperation', signed);
  const alsoKnownAs = ['at://user1.test', 'https://example.test/alice'];
  const [first, rival] = [await sign({ alsoKnownAs }), await sign({})];

  await expect(submit(first, bob)).rejects.toMatchObject({ status: 400 });
  await submit(first);
  expect(await network.directory.resolve(alice.did, { fresh: true })).toMatchObject({ alsoKnownAs });
  await expect(submit(rival)).rejects.toThrow('has changed since');

  await expect(sign({ rotationKeys: [] })).rejects.toThrow('not rotationKeys');
  await expect(sign({ services: {} })).rejects.toThrow('not services');
  await expect(sign({ alsoKnownAs: ['at://user2.test'] })).rejects.toThrow('must begin with at://user1.test');
  await expect(
    procedure(network.http, network.pdsUrl, 'com.atproto.identity.signPlcOperation', { alsoKnownAs }),
  ).rejects.toMatchObject({ status: 401 });
});
