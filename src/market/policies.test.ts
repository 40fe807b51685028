import { beforeEach, describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { startNetwork } from '../../test/support/network.ts';
import { newParty } from '../../test/support/party.ts';
import { atUri, recordCid } from '../atproto/records.ts';
import { attachedPolicies } from './attached-policies.ts';
import { NSID } from './nsid.ts';
import { evaluate } from './policies.ts';
import { removeVouch, vouch } from './vouch.ts';

let network, us, them;

beforeEach(async () => {
  network = await startNetwork();
  [us, them] = await Promise.all([newParty(network), newParty(network)]);
});

const judge = (name, deal, args) =>
  evaluate(us, [{ name, args }], {
    ours: [us.did],
    theirs: [them.did],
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
      missingVouch: { voucher: them.did, subject: us.did },
    });
    await vouch(them, us.did);
    expect(await allows('mutuals')).toBe(true);
    expect(await allows('only-me')).toBe(false);
  });

  it('counts an operator as part of its side', async () => {
    const operator = await newParty(network);
    const ours = [us.did, operator.did];
    for (const name of ['only-me', 'tangled-vouch', 'mutuals']) {
      expect(await allows(name, { ours, theirs: [them.did, operator.did] })).toBe(true);
    }
    await vouch(operator, them.did);
    expect(await allows('tangled-vouch', { ours })).toBe(true);
  });

  it('gives no verdict when a vouch cannot be read', async () => {
    await network.pds.stop();
    await expect(judge('tangled-vouch')).rejects.toMatchObject({ reason: 'Unreachable' });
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
