import { expect, onTestFinished } from 'vitest';
import { Account } from '../../src/atproto/account.ts';
import { systemClock } from '../../src/host/clock.ts';
import { guardedHttp } from '../../src/net/http.ts';
import { newUser } from './tender.ts';

/**
 * A home with a local market and a gateway, set up as its operator would. Members get namespace guests unless
 * `flags` say otherwise. `operator` is a `newUser`.
 */
export async function aGateway({ flags = '--shared-kernel trusted', operator = newUser() } = {}) {
  await operator.ok(`up --profile gateway ${flags}`.trim());
  const { endpoint: url, did } = (await operator.json('get gatewayapi gateway')).status;
  const pdsUrl = (await operator.json('get pds local')).status.endpoint;
  const http = guardedHttp(['127.0.0.1']);
  onTestFinished(() => http.close());

  const post = (path, body, headers = {}) =>
    fetch(url + path, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...headers },
      body: JSON.stringify(body),
    });

  /** The `cookie` header of a browser that has signed in. */
  async function signIn({ handle, password }) {
    const reply = await post('/auth/password', { handle, password });
    expect(reply.status, await reply.text()).toBe(200);
    return reply.headers.getSetCookie()[0].split(';')[0];
  }

  /** An account that is admitted, and has yet to sign in. */
  async function admitted(name) {
    const password = /: (\w+)\n$/.exec(await operator.ok(`members add ${name}`))[1];
    const handle = `${name}.tender.test`;
    const resolved = await fetch(`${pdsUrl}/xrpc/com.atproto.identity.resolveHandle?handle=${handle}`);
    const credentials = { did: (await resolved.json()).did, password };
    const account = new Account({ http, pdsUrl, clock: systemClock, credentials });
    const serviceAuth = (lxm, audience = did) => account.serviceToken(audience, lxm);
    return { ...credentials, handle, account, serviceAuth };
  }

  async function member(name) {
    const person = await admitted(name);
    const cookie = await signIn(person);
    const { workspace } = (await operator.json('members')).items.find((each) => each.did === person.did);
    return { ...person, cookie, workspace };
  }

  return { url, did, pdsUrl, operator, tender: operator.tender, post, signIn, admitted, member };
}
