// What a member must not keep, and must not cost the operator.
import { once } from 'node:events';
import { request } from 'node:http';
import { expect, test } from 'vitest';
import { METHODS } from '../../src/gateway/clusters/nsid.ts';
import { generateSshKey } from '../../src/host/ssh-key.ts';
import { pageAt, send } from '../support/console.ts';
import { aGateway } from '../support/gateway.ts';

/** Sends a POST's headers now. The function that it returns sends the body, and gives the status. */
async function begin(url, headers, input) {
  const body = JSON.stringify(input);
  const outgoing = request(url, {
    method: 'POST',
    agent: false,
    headers: {
      ...headers,
      'content-type': 'application/json',
      'content-length': body.length,
      expect: '100-continue',
    },
  });
  const answered = once(outgoing, 'response');
  await once(outgoing, 'continue');
  return async () => (outgoing.end(body), (await answered)[0].resume().statusCode);
}

test("a member's requests end with their access, and their affairs are not the operator's", async () => {
  const gateway = await aGateway();
  const { operator, url } = gateway;
  const alice = await gateway.member('alice');
  const page = pageAt(url, alice.cookie);
  const bearer = async (lxm) => ({ authorization: `Bearer ${await alice.serviceAuth(lxm)}` });

  // YAML is slow to read, so only the route that rations it takes any.
  const yaml = { method: 'POST', headers: { cookie: alice.cookie, 'content-type': 'application/yaml' } };
  expect.soft((await send(url, '/console/v1/apply', { ...yaml, body: 'yaml: ""' })).status).toBe(400);
  expect
    .soft((await send(url, '/auth/start', { ...yaml, body: `handle: ${alice.handle}` })).status)
    .toBe(400);

  expect.soft((await operator.json(`secret list -n ${alice.workspace}`)).items).toEqual([]);
  const { accounts } = await operator.json('usage');
  expect.soft(accounts.map(({ did }) => did)).not.toContain(alice.did);

  await page.ok('POST /clusters', { name: 'demo', spec: { running: false } });
  const { type, publicKey } = generateSshKey();
  const addKey = await begin(
    `${url}/console/v1/keys`,
    { cookie: alice.cookie },
    { key: `${type} ${publicKey}` },
  );
  const lxm = METHODS.getKubeconfig;
  const getKubeconfig = await begin(`${url}/xrpc/${lxm}`, await bearer(lxm), {
    name: 'demo',
    noExpiry: true,
  });
  // By its end, those two have been let in.
  await operator.ok('members');
  await gateway.post('/auth/sign-out', {}, { cookie: alice.cookie });
  expect.soft(await addKey()).toBe(401);
  const revoke = METHODS.revokeIdentity;
  expect((await gateway.post(`/xrpc/${revoke}`, { did: alice.did }, await bearer(revoke))).status).toBe(200);

  const again = pageAt(url, await gateway.signIn(alice));
  expect.soft(await getKubeconfig()).toBe(403);
  expect.soft((await again.ok('GET /clusters/demo/kubeconfigs')).items).toEqual([]);
  expect.soft((await again.ok('GET /keys')).items).toEqual([]);
});

test('a Requester that the operator deletes takes its sessions with it', async () => {
  const gateway = await aGateway();
  const alice = await gateway.member('alice');
  await gateway.operator.change('gatewayapi gateway', { suspend: true }, 'Suspended');
  await gateway.operator.ok(`delete requester member -n ${alice.workspace}`);
  await gateway.operator.change('gatewayapi gateway', { suspend: false });
  await gateway.signIn(alice);
  expect(await pageAt(gateway.url, alice.cookie).ok('GET /session')).toMatchObject({ signedIn: false });
});
