import { expect, test } from 'vitest';
import { aGateway } from '../support/gateway.ts';

/** Rents as a member, by the operator's hand. */
const hold = ({ operator }, { workspace }, name = 'dev') =>
  operator.ok(`run -n ${workspace} --hold --name ${name}`);
const contractsOf = async ({ operator }, { workspace }) =>
  (await operator.json(`get contracts -n ${workspace}`)).items;

test("a member rents as their own account, through the gateway's port, and still can after a restart", async () => {
  const gateway = await aGateway();
  const alice = await gateway.member('alice');
  await hold(gateway, alice);
  const [{ status }] = await contractsOf(gateway, alice);
  expect(status.contract.rfp.uri).toContain(`at://${alice.did}/`);
  const [repo, collection, rkey] = status.contract.rfp.uri.slice(5).split('/');
  const query = new URLSearchParams({ repo, collection, rkey });
  const rfp = await (await fetch(`${gateway.pdsUrl}/xrpc/com.atproto.repo.getRecord?${query}`)).json();
  expect(new URL(rfp.value.submitBid).origin).toBe(gateway.url);

  await gateway.operator.killDaemon();
  await gateway.operator.ok('up');
  expect(await gateway.operator.ok(`ssh -n ${alice.workspace} dev -- echo there`)).toBe('there\n');
  expect(await gateway.operator.ok('members')).toMatch(/alice.tender.test +Active +1 +0/);
});
