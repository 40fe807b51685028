import { expect, it } from 'vitest';
import { FakeClock } from '../../../test/support/clock.ts';
import { generateSecret, importKey } from '../../atproto/keys.ts';
import { signServiceToken } from '../../atproto/service-auth.ts';
import { SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import { RATES } from '../../market/gate.ts';
import { callers } from './callers.ts';

it('rations a stranger before the members are asked, and leaves a member a larger allowance', async () => {
  const [clock, key] = [new FakeClock(), await importKey(await generateSecret('prime256v1'))];
  const [did, alice, stranger] = ['did:web:gateway.test', 'did:web:alice.test', 'did:web:stranger.test'];
  let refused = 0;
  async function of(caller) {
    if (caller === alice) return { did: caller };
    refused++;
    throw new TenderError('NotAdmitted', 'no');
  }
  const authenticate = callers({
    did,
    object: { spec: { revoked: [] } },
    runtime: { clock },
    members: { of },
    network: {
      directory: { knows: () => true, signingKey: async () => key.did },
      repos: { list: async () => [], get: async () => undefined },
    },
  });
  async function outcomes(iss, count) {
    const token = await signServiceToken(key, {
      iss,
      aud: did,
      lxm: 'a.b.c',
      exp: clock.now() / SECOND + 60,
    });
    const all = [];
    while (all.length < count)
      all.push(
        await authenticate(`Bearer ${token}`, 'a.b.c').then(
          () => 'served',
          ({ reason }) => reason,
        ),
      );
    return all.slice(-2);
  }
  const [[few], [many]] = [RATES.calls.stranger, RATES.calls.known];
  expect(await outcomes(stranger, few + 1)).toEqual(['NotAdmitted', 'RateLimitExceeded']);
  expect(refused).toBe(few);
  // Her first call counts as a stranger's.
  expect(await outcomes(alice, many + 2)).toEqual(['served', 'RateLimitExceeded']);
});
