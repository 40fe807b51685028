// Who gets into a gateway, and what becomes of those who are shut out.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { aGateway } from '../support/gateway.ts';
import { canMakeHosts, makeHosts } from '../support/hosts.ts';
import { newUser } from '../support/tender.ts';

/** Rents as a member, by the operator's hand. */
const hold = (operator, { workspace }, more = '') =>
  operator.ok(`run -n ${workspace} --hold --name dev${more}`);
const contractsOf = async (operator, { workspace }) =>
  (await operator.json(`get contracts -n ${workspace}`)).items;
const isSignedIn = async ({ url }, cookie) =>
  (await (await fetch(`${url}/console/v1/session`, { headers: { cookie } })).json()).signedIn;
const refusalOf = async (reply) => {
  const { code, reason, details } = await (await reply).json();
  return { code, reason, next: details.next };
};

test("a member rents as their own account, through the gateway's port, and stays signed in over a crash", async () => {
  const gateway = await aGateway();
  const { operator } = gateway;
  const alice = await gateway.member('alice');
  writeFileSync(join(operator.cwd, 'token'), 'hush');
  await hold(operator, alice, ' --secret /run/token=token');
  const [{ status }] = await contractsOf(operator, alice);
  const [repo, collection, rkey] = status.contract.rfp.uri.slice('at://'.length).split('/');
  expect(repo).toBe(alice.did);
  const query = new URLSearchParams({ repo, collection, rkey });
  const rfp = await (await fetch(`${gateway.pdsUrl}/xrpc/com.atproto.repo.getRecord?${query}`)).json();
  expect(rfp.value.submitBid).toBe(gateway.url);

  await operator.killDaemon();
  await operator.ok('up');
  expect(await operator.ok(`ssh -n ${alice.workspace} dev -- cat /run/token`)).toBe('hush');
  expect(await operator.ok('members')).toMatch(/alice.tender.test +Active +1 +0/);
  expect(await isSignedIn(gateway, alice.cookie)).toBe(true);

  const second = await gateway.signIn(alice);
  await gateway.post('/auth/sign-out', {}, { cookie: alice.cookie });
  expect([await isSignedIn(gateway, alice.cookie), await isSignedIn(gateway, second)]).toEqual([false, true]);
  expect(await isSignedIn(gateway, second.replace(/.$/, 'x'))).toBe(false);
});

test('a sign-in that fails says why, and makes no member', async () => {
  const gateway = await aGateway();
  const { operator, post } = gateway;
  const [alice, bob] = [await gateway.admitted('alice'), await gateway.admitted('bob')];
  const signIn = ({ handle, password }, headers) =>
    refusalOf(post('/auth/password', { handle, password }, headers));

  expect(await (await post('/auth/start', { handle: '@Alice.tender.test' })).json()).toEqual({
    password: true,
  });
  expect(await signIn({ ...alice, password: bob.password })).toMatchObject({ code: 401 });
  expect(await signIn({ ...alice, handle: 'alice@example.com' })).toMatchObject({ code: 400 });
  expect(await signIn({ ...alice, handle: 'nobody.tender.test' })).toMatchObject({ code: 404 });
  expect(await signIn({ ...alice, password: 'x'.repeat(9000) })).toMatchObject({ code: 413 });
  expect(await signIn(alice, { origin: 'http://127.0.0.1:1' })).toMatchObject({ code: 403 });
  await operator.ok(`vouch --remove ${alice.did}`);
  expect(await signIn(alice)).toEqual({
    code: 403,
    reason: 'NotAdmitted',
    next: 'Ask its operator to run: tender members add alice.tender.test',
  });
  const callback = await fetch(`${gateway.url}/auth/callback?state=a&code=b`, { redirect: 'manual' });
  expect(callback.headers.get('location')).toMatch(/^\/\?error=Expired&/);
  expect((await operator.json('members')).items).toEqual([]);

  await operator.ok('members add alice.tender.test');
  await operator.change('gatewayapi gateway', { maxMembers: 1 });
  await gateway.signIn(bob);
  expect(await signIn(alice)).toMatchObject({ reason: 'Full' });
  expect(await operator.tender('members add bob')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('tender members add bob.tender.test'),
  });

  let last;
  for (let attempt = 0; attempt < 100 && last?.code !== 429; attempt++)
    last = await signIn({ ...bob, handle: '-' });
  expect(last).toMatchObject({ code: 429 });
});

test("one member's flood of calls is cut off, and another is still served", async () => {
  const gateway = await aGateway();
  const [alice, bob] = [await gateway.member('alice'), await gateway.member('bob')];
  const statusFor = async ({ cookie }) =>
    (await fetch(`${gateway.url}/console/v1/objects/clusters`, { method: 'HEAD', headers: { cookie } }))
      .status;
  let served = 0;
  while (served < 10_000 && (await statusFor(alice)) === 200) served++;
  expect(served).toBeGreaterThanOrEqual(1200);
  expect(served).toBeLessThan(10_000);
  expect(await statusFor(bob)).toBe(200);
});

test('taking a vouch back shuts a member out at once and releases their machines, and a purge leaves nothing', async () => {
  const gateway = await aGateway();
  const { operator } = gateway;
  const [alice, bob] = [await gateway.member('alice'), await gateway.member('bob')];
  await hold(operator, alice);
  const infra = {
    apiVersion: 'socialweb.computer/v1alpha1',
    kind: 'Infra',
    metadata: { name: 'set' },
    spec: { contracts: [{ name: 'one', state: 'Requested', restartPolicy: 'OnFailure' }] },
  };
  await operator.ok(`apply -n ${alice.workspace} --wait -f -`, { input: JSON.stringify(infra) });

  await operator.ok(`vouch --remove ${alice.did}`);
  await expect.poll(() => isSignedIn(gateway, alice.cookie)).toBe(false);
  await expect.poll(operator.remains).toEqual([]);
  const phases = async () => (await contractsOf(operator, alice)).map(({ status }) => status.phase);
  await expect.poll(phases).toEqual(['Released']);
  expect(await isSignedIn(gateway, bob.cookie)).toBe(true);

  // The gateway has given up her sign-in, and that is no fault in its own health.
  const aliceIn = async () => (await operator.json('members')).items.find(({ did }) => did === alice.did);
  const requester = async () => (await operator.json(`get requester member -n ${alice.workspace}`)).status;
  await expect.poll(requester).toMatchObject({ next: `Sign in: ${gateway.url}` });
  expect(await aliceIn()).toMatchObject({ standing: 'NotAdmitted', machines: 0 });
  expect(await operator.ok('status')).not.toContain(alice.did);

  await operator.ok('members add alice.tender.test');
  expect(await isSignedIn(gateway, alice.cookie)).toBe(false);
  await gateway.signIn(alice);
  await operator.ok(`run -n ${alice.workspace} --hold --name again`);

  // With the policy `open`, no vouch is involved.
  await operator.change('gatewayapi gateway', { policy: 'open' });
  await operator.ok('members remove alice --purge');
  await operator.killDaemon();
  await operator.ok('up');
  await expect.poll(aliceIn, { timeout: 60_000 }).toBeUndefined();
  expect([await contractsOf(operator, alice), operator.remains()]).toEqual([[], []]);
  const again = gateway.post('/auth/password', { handle: alice.handle, password: alice.password });
  expect(await refusalOf(again)).toMatchObject({ reason: 'NotAdmitted' });
  // Nor does her workspace now rent as the operator.
  expect(await operator.tender(`bidders -n ${alice.workspace}`)).toMatchObject({ code: 1 });
});

test('the profile is added to the others, and leaving it keeps the members and the port', async () => {
  const operator = newUser();
  expect(await operator.tender('members')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('tender up --profile gateway'),
  });
  const gateway = await aGateway({ operator });
  const alice = await gateway.member('alice');
  expect((await operator.json('status')).profiles).toEqual(['local', 'gateway']);

  await operator.ok('up --profile local');
  await expect(fetch(gateway.url)).rejects.toThrow('fetch failed');
  expect(await operator.ok('up --profile local,gateway')).toContain(gateway.url);
  expect(await isSignedIn(gateway, alice.cookie)).toBe(true);
  expect(await operator.ok(`run -n ${alice.workspace} -- echo back`)).toBe('back\n');
});

test("a member's Requester dials the PDS that the member names only if a peer's would be", async () => {
  const gateway = await aGateway();
  const { operator } = gateway;
  let calls = 0;
  const server = createServer((_, response) => (calls++, response.writeHead(500).end()));
  await once(server.listen(0, '127.0.0.2'), 'listening');
  onTestFinished(() => void server.close());
  const { workspace, did } = await gateway.member('alice');
  // Suspended, or the gateway would put the spec back.
  await operator.change('gatewayapi gateway', { suspend: true }, 'Suspended');
  const pdsRef = { url: `http://127.0.0.2:${server.address().port}` };
  const { apiVersion, kind, spec } = await operator.json(`get requester member -n ${workspace}`);
  const object = { apiVersion, kind, metadata: { name: 'member' }, spec: { ...spec, pdsRef } };
  await operator.ok(`apply -n ${workspace} -f -`, { input: JSON.stringify(object) });
  const publish = async () => (await operator.tender(`vouch -n ${workspace} ${did}`)).stderr;
  await expect.poll(publish).toMatch(/127\.0\.0\.2.* not a public address/);
  expect(calls).toBe(0);
});

describe.runIf(canMakeHosts())('in a private market', () => {
  test('a member signs in over HTTPS from another host, and rents from a seller behind NAT', async () => {
    const hosts = await makeHosts();
    const [place, laptop] = [await hosts.host(), await hosts.hostBehindNat()];
    const [operator, seller] = [place.newUser(), (await hosts.hostBehindNat()).newUser()];
    await operator.ok('up --profile network,gateway');
    const { spec, status } = await operator.json('get gatewayapi gateway');
    expect(status.endpoint).toMatch(`https://${place.address}:`);
    await seller.ok('join', { input: await operator.ok('invite') });
    await seller.ok('up --profile bidder --shared-kernel trusted');
    const [agent, principal] = [(await seller.json('whoami')).did, (await operator.json('whoami')).did];
    await seller.ok(`associate me ${principal}`);
    await operator.ok(`associate ${agent} me`);

    const password = /: (\w+)\n$/.exec(await operator.ok('members add alice'))[1];
    const ca = join(operator.cwd, 'ca.pem');
    writeFileSync(ca, spec.caBundle);
    const body = JSON.stringify({ handle: 'alice.tender.test', password });
    const curl = ['curl', '--noproxy', '*', '-si', '--cacert', ca, '--json', body];
    const { stdout } = await laptop.start([...curl, `${status.endpoint}/auth/password`]);
    expect(stdout).toMatch(/set-cookie: __Host-tender-\d+=.*HttpOnly; Secure/i);

    const [alice] = (await operator.json('members')).items;
    await hold(operator, alice);
    expect(seller.remains()).not.toEqual([]);
    await operator.ok(`release -n ${alice.workspace} dev`);
    await operator.ok(`verify -n ${alice.workspace} dev`);

    // A member of the market has no certificate for a gateway of its own.
    expect(await seller.tender('up --profile gateway --address 192.168.1.2')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('needs HTTPS'),
    });
  });
});
