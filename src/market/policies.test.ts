import { setImmediate as turn } from 'node:timers/promises';
import { beforeEach, describe, expect, it, vi } from 'vitest';
import { stringify } from 'yaml';
import { associate, claimPrincipal } from '../../test/support/association.ts';
import { FakeClock } from '../../test/support/clock.ts';
import { startNetwork } from '../../test/support/network.ts';
import { contract, newParty } from '../../test/support/party.ts';
import { atUri, recordCid } from '../atproto/records.ts';
import { SECOND, timestamp } from '../host/clock.ts';
import { AGENT_OF } from './association.ts';
import { attachedPolicies } from './attached-policies.ts';
import { publishEvent } from './events.ts';
import { NSID } from './nsid.ts';
import { evaluate } from './policies.ts';
import { linkTo } from './refs.ts';
import { removeVouch, vouch } from './vouch.ts';

let network, us, them;

beforeEach(async () => {
  network = await startNetwork({ clock: new FakeClock() });
  [us, them] = await Promise.all([newParty(network), newParty(network)]);
});

const judge = (name, deal, args) =>
  evaluate(us, [{ name, args }], {
    ours: us.did,
    theirs: them.did,
    terms: NSID.freeTerms,
    cpus: 1,
    ...deal,
  });
const allows = async (...args) => (await judge(...args)).allowed;

describe('a policy', () => {
  it('follows a vouch, its removal and a denouncement at once', async () => {
    expect(await judge('bidder-tangled-vouch')).toMatchObject({
      reason: `${us.did} has not vouched for ${them.did}`,
    });
    await vouch(us, them.did);
    expect(await allows('tangled-vouch')).toBe(true);
    await removeVouch(us, them.did);
    expect(await allows('tangled-vouch')).toBe(false);
    await us.account.put(NSID.vouch, them.did, { $type: NSID.vouch, kind: 'denounce' });
    expect(await allows('tangled-vouch')).toBe(false);
  });

  it('names the direction that mutuals is missing', async () => {
    await vouch(us, them.did);
    expect(await judge('requester-mutuals')).toMatchObject({
      missingVouches: [{ voucher: them.did, subject: us.did }],
    });
    await vouch(them, us.did);
    expect(await allows('mutuals')).toBe(true);
    expect(await allows('only-me')).toBe(false);
  });

  it('asks for nothing but the vouch when the parties vouch for each other themselves', async () => {
    await vouch(us, them.did);
    await judge('tangled-vouch');
    const request = vi.spyOn(network.http, 'request');
    expect(await allows('open')).toBe(true);
    expect(await allows('mutuals', { theirs: us.did })).toBe(true);
    expect(request).not.toHaveBeenCalled();
    expect(await allows('tangled-vouch')).toBe(true);
    expect(request).toHaveBeenCalledTimes(1);
  });

  it('follows a shared operator, and the loss of one, at once', async () => {
    const operator = await newParty(network);
    const verdicts = (deal?) =>
      Promise.all(['only-me', 'tangled-vouch', 'mutuals'].map((name) => allows(name, deal)));
    await associate(network, us.did, operator);
    expect(await verdicts({ theirs: operator.did })).toEqual([true, true, true]);
    expect(await verdicts({ ours: operator.did, theirs: us.did })).toEqual([true, true, true]);
    expect(await verdicts()).toEqual([false, false, false]);
    await associate(network, them.did, operator);
    expect(await verdicts()).toEqual([true, true, true]);
    await operator.account.remove(NSID.association, them.did);
    expect(await verdicts()).toEqual([false, false, false]);
  });

  it("counts vouches between the two sides' operators, and no chain of vouches", async () => {
    const [ours, theirs] = await Promise.all([newParty(network), newParty(network)]);
    await Promise.all([vouch(us, ours.did), vouch(ours, theirs.did), associate(network, them.did, theirs)]);
    expect(await allows('tangled-vouch')).toBe(false);
    await associate(network, us.did, ours);
    expect(await allows('tangled-vouch')).toBe(true);
    expect(await allows('mutuals')).toBe(false);
    await vouch(theirs, us.did);
    expect(await allows('mutuals')).toBe(true);
    expect(await allows('only-me')).toBe(false);
  });

  it('takes no claim of an operator on trust', async () => {
    await claimPrincipal(network, them.did, us.did);
    await claimPrincipal(network, them.did, `did:plc:${'a'.repeat(24)}`);
    expect(await judge('only-me')).toEqual({
      allowed: false,
      policy: 'only-me',
      reason: `${us.did} deals only with its own operator`,
    });
  });

  it('says so when a side was too large to follow', async () => {
    // More than a PLC operation may hold, as a did:web can have.
    const alsoKnownAs = Array.from({ length: 129 }, (_, index) => `${AGENT_OF}did:example:${index}`);
    vi.spyOn(network.directory, 'resolve').mockImplementation(async (id) =>
      id === them.did ? { id, alsoKnownAs } : undefined,
    );
    expect((await judge('only-me')).reason).toContain('too many operators to follow');
  });

  it('counts a grant only until it expires, or its contract is released', async () => {
    const { accept, receipt } = await contract(us, await newParty(network));
    const grant = () => ({ contract: linkTo(accept), expiresAt: timestamp(network.clock.now() + SECOND) });
    await associate(network, them.did, us, grant());
    expect(await allows('only-me')).toBe(true);
    await network.clock.advance(SECOND);
    expect(await allows('only-me')).toBe(false);
    const { value } = await us.repos.get(atUri(us.did, NSID.association, them.did));
    await us.account.put(NSID.association, them.did, { ...value, ...grant() });
    expect(await allows('only-me')).toBe(true);
    await publishEvent(us, { receipt, payload: { $type: NSID.delete, reason: 'released' } });
    expect(await allows('only-me')).toBe(false);
  });

  it('denies when a lookup fails, and keeps the details out of its reason', async () => {
    await network.plc.stop();
    expect(await judge('only-me')).toMatchObject({
      allowed: false,
      reason: expect.stringMatching(/^the document of did:plc:\w+ cannot be read$/),
      failure: expect.stringContaining('127.0.0.1'),
    });
    await network.pds.stop();
    expect(await judge('tangled-vouch')).toMatchObject({
      allowed: false,
      reason: `the repo of ${us.did} cannot be read`,
    });
  });

  it('denies after 30 s, and then reads no more', async () => {
    let answer;
    vi.spyOn(network.repos, 'get').mockReturnValue(new Promise((resolve) => (answer = resolve)));
    const resolve = vi.spyOn(network.directory, 'resolve');
    const settled = vi.fn();
    void judge('tangled-vouch').then(settled);
    await network.clock.advance(30 * SECOND - 1);
    expect(settled).not.toHaveBeenCalled();
    await network.clock.advance(1);
    expect(settled.mock.calls).toMatchObject([[{ allowed: false, reason: 'its lookups took over 30 s' }]]);
    answer(undefined);
    await turn();
    expect(resolve).not.toHaveBeenCalled();
  });

  it('cannot rest on a vouch for a DID that is no record key', async () => {
    const theirs = 'did:web:shop.test%3A8443';
    await expect(vouch(us, theirs)).rejects.toThrow('cannot be the key of a vouch');
  });

  it('judges terms and size, and denies under a name it does not know', async () => {
    const paid = { terms: NSID.x402Terms };
    expect(await allows('open')).toBe(true);
    expect(await allows('bid-payload')).toBe(true);
    expect(await allows('bid-payload', paid)).toBe(false);
    expect(await allows('bid-payload', paid, { allowedPayloadNsids: `["${NSID.x402Terms}"]` })).toBe(true);
    expect(await allows('under-4-cpus', { cpus: 4 })).toBe(true);
    expect(await allows('under-4-cpus', { cpus: 5 })).toBe(false);
    expect(await allows('under-4-cpus', {}, { maxCpus: 'lots' })).toBe(false);
    expect(await allows('constructor')).toBe(false);
  });

  it('is recognised in an RFP by its one stock step, whatever it calls itself', async () => {
    async function attached(workflow) {
      const value = { $type: NSID.policy, name: 'open', workflow, args: null };
      await them.account.put(NSID.policy, 'a', value);
      const policies = [{ uri: atUri(them.did, NSID.policy, 'a'), cid: recordCid(value) }];
      return (await attachedPolicies(us, { value: { policies } }))[0].name;
    }
    const job = (...steps) => ({ jobs: { evaluate: { steps } } });
    const stock = { id: 'policy', uses: 'tangy/policy-requester-mutuals@v1' };
    expect(await attached(job(stock))).toBe('requester-mutuals');
    expect(await attached(stringify(job(stock)))).toBe('requester-mutuals');
    for (const workflow of [job(stock, { run: 'true' }), job({ uses: 'other/policy-open@v1' }), '{']) {
      expect(await judge(await attached(workflow))).toMatchObject({
        allowed: false,
        policy: 'custom workflow',
      });
    }
  });
});
