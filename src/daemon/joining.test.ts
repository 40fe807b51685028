import { Hono } from 'hono';
import { expect, onTestFinished, test } from 'vitest';
import { scratch } from '../../test/support/scratch.ts';
import { pinOf } from '../kinds/invitation-code.ts';
import { INVITATION_METHODS as METHODS } from '../kinds/invitation.ts';
import { listen } from '../net/listen.ts';
import { authority, issue } from '../vault/certificates.ts';
import { LocalVault } from '../vault/local-vault.ts';
import { obtainMembership } from './joining.ts';

const [did, inviter] = ['did:plc:newcomer', 'did:plc:inviter'];

/** A server that shows the pinned authority, and answers each attempt with the next of `replies`. */
async function start(replies, { isImpostor = false } = {}) {
  const vault = new LocalVault(scratch());
  onTestFinished(() => vault.close());
  const [secrets, theirs] = [vault.workspace('friend'), vault.workspace('host')];
  const ca = await authority(theirs, 'market', 'market', Date.now());
  const signer = isImpostor ? await authority(theirs, 'other', 'market', Date.now()) : ca;
  const tls = await issue(signer, { name: 'pds', uses: ['serverAuth'], hosts: ['127.0.0.1'] }, Date.now());
  const listener = await listen({ host: '127.0.0.1', port: 0, tls });
  onTestFinished(() => listener.close());
  const heard = [];
  listener.serve(
    new Hono()
      .get(`/xrpc/${METHODS.getAuthority}`, (c) => c.json({ authority: ca.cert }))
      .post(`/xrpc/${METHODS.redeem}`, async (c) => {
        heard.push(await c.req.json());
        return replies.shift()(c);
      }),
  );
  const code = { url: listener.url, pin: pinOf(ca.cert), secret: 'ab'.repeat(16) };
  return { secrets, heard, obtain: (change?) => obtainMembership(secrets, { ...code, ...change }) };
}

const welcome = (market) => (c) =>
  c.json({
    did,
    inviter,
    market: JSON.stringify({ plcUrl: 'https://127.0.0.1:1', relayUrls: [], allowedHosts: [], ...market }),
  });

test('a server that does not match the pin is not told the secret, even if it shows the right authority', async () => {
  const [honest, impostor] = [await start([]), await start([], { isImpostor: true })];
  await expect(honest.obtain({ pin: '00'.repeat(16) })).rejects.toMatchObject({ reason: 'WrongServer' });
  await expect(impostor.obtain()).rejects.toMatchObject({ reason: 'WrongServer' });
  expect([honest.heard, impostor.heard, await honest.secrets.list()]).toEqual([[], [], []]);
});

test('an attempt whose answer is lost is repeated with the same password', async () => {
  const hangUp = (c) => (c.env.incoming.socket.destroy(), c.body(null));
  const { obtain, heard } = await start([hangUp, welcome({})]);
  await expect(obtain()).rejects.toMatchObject({ reason: 'Unreachable' });
  expect(await obtain()).toMatchObject({ inviter, membership: { did } });
  expect(heard).toEqual([heard[0], heard[0]]);
});

test('a refusal leaves nothing in the vault', async () => {
  const { obtain, secrets } = await start([(c) => c.json({ error: 'InvitationUsed' }, 400)]);
  await expect(obtain()).rejects.toMatchObject({ reason: 'InvitationUsed' });
  expect(await secrets.list()).toEqual([]);
});

test("an inviter cannot open other hosts of the friend's network", async () => {
  const { obtain } = await start([
    welcome({ allowedHosts: ['printer.test'], accountPath: 'accounts/me' }),
    welcome({ relayUrls: ['http://printer.test'] }),
    welcome({ allowedHosts: ['*.printer.test'] }),
  ]);
  expect((await obtain()).membership).toMatchObject({
    allowedHosts: ['127.0.0.1'],
    accountPath: expect.stringContaining('invited'),
  });
  await expect(obtain()).rejects.toMatchObject({ reason: 'SeveralHosts' });
  await expect(obtain()).rejects.toMatchObject({ reason: 'SeveralHosts' });
});
