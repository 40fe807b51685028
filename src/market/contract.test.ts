import * as CID from '@atcute/cid';
import { beforeEach, describe, expect, it, vi } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { startNetwork } from '../../test/support/network.ts';
import { agree, contract, finishedContract, HOST_KEY, newParty } from '../../test/support/party.ts';
import { generateSecret, importKey } from '../atproto/keys.ts';
import { atUri, newTid, parseAtUri, recordCid } from '../atproto/records.ts';
import { MINUTE, timestamp } from '../host/clock.ts';
import { publishAccept, withdrawAccept } from './accept.ts';
import { attest, attestationCid } from './attestation.ts';
import { findBid, publishBid } from './bid.ts';
import { findEvent, publishEvent, readEvent, TUNNEL_TAG } from './events.ts';
import { hostKeysFault } from './host-keys.ts';
import { NSID } from './nsid.ts';
import { createParty } from './party.ts';
import { find, read } from './read.ts';
import { findReceipt, publishReceipt } from './receipt.ts';
import { linkTo, refOf } from './refs.ts';
import { publishRfp, readRfp, rfpClosesAt } from './rfp.ts';
import { tunnelIdentity } from './tunnel-identity.ts';
import { bidUris, eventUris, keyBindingUri, rbacUri, receiptUri } from './uris.ts';
import { guestSubject, readGrant } from './workload-identity.ts';
import { bindKey } from './write.ts';

let clock, network, requester, bidder;

beforeEach(async () => {
  clock = new FakeClock();
  network = await startNetwork({ clock });
  [requester, bidder] = await Promise.all([newParty(network), newParty(network)]);
});

/** Writes whatever it is given, as a dishonest peer could. */
async function plant(party, uri, value) {
  const { collection, rkey } = parseAtUri(uri);
  await party.account.put(collection, rkey, value);
  return { uri, cid: recordCid(value), value };
}

const plantSigned = async (party, uri, value) => plant(party, uri, await attest(value, party.did, party.key));
const newRfp = (party) => publishRfp(party, { rkey: newTid(clock), vm: { role: 'web' } });
const invalid = (words) => ({ reason: 'InvalidRecord', message: expect.stringContaining(words) });
const release = { $type: NSID.delete, reason: 'released' };

describe('a contract', () => {
  it('can be followed by each side from the records of the other', async () => {
    const { rfp, bid, accept, receipt } = await finishedContract(requester, bidder);
    expect(await readRfp(bidder, rfp)).toMatchObject({ rfp, vm: { value: { role: 'web', cpus: 1 } } });
    expect(await findBid(requester, bidder.did, rfp)).toEqual({
      bid,
      terms: { type: NSID.freeTerms, free: true, cost: 0 },
    });
    expect(await read(bidder, NSID.accept, accept)).toEqual(accept);
    expect(await findReceipt(createParty(requester), bidder.did, refOf(accept))).toEqual(receipt);

    const address = await findEvent(requester, bidder.did, receipt, {
      type: NSID.onNetwork,
      tag: TUNNEL_TAG,
    });
    expect(address.payload.value).toMatchObject({ address: 'https://seller.test', warnings: ['apt'] });
    const deletion = await findEvent(bidder, requester.did, receipt, { type: NSID.delete });
    const end = await findEvent(requester, bidder.did, receipt, { type: NSID.terminated });
    expect(end.payload.value.request).toEqual(linkTo(deletion.payload));
    expect(await readEvent(requester, end.envelope)).toEqual(end);
    expect(await findEvent(requester, bidder.did, receipt, { type: NSID.onNetwork })).toBeUndefined();
  });

  it('takes one commit and no read for each step', async () => {
    const [reads, commits] = [vi.spyOn(network.repos, 'get'), vi.spyOn(bidder.account, 'write')];
    await finishedContract(requester, bidder);
    expect(reads).not.toHaveBeenCalled();
    expect(commits).toHaveBeenCalledTimes(5);
  });

  it('gets the same records back from a step that is repeated after a restart', async () => {
    const { rfp, bid, accept, receipt } = await contract(requester, bidder);
    const event = await publishEvent(requester, { receipt, payload: release });
    await clock.advance(MINUTE);
    const [renter, seller] = [createParty(requester), createParty(bidder)];
    await bindKey(seller, 'bidder_attestation');
    expect(await publishRfp(renter, { rkey: parseAtUri(rfp.uri).rkey, vm: { role: 'other' } })).toEqual(rfp);
    expect(await publishBid(seller, { rfp, config: {} })).toEqual(bid);
    expect(await publishAccept(renter, { contractName: 'web', rfp, bid })).toEqual(accept);
    expect(await publishReceipt(seller, accept, rfp.value.payload)).toEqual(receipt);
    expect(await publishEvent(renter, { receipt, payload: release })).toEqual(event);
  });

  it('shows a withdrawn accept as gone at once, and still finds a receipt that crossed it', async () => {
    const { rfp, accept } = await agree(requester, bidder);
    await read(bidder, NSID.accept, accept);
    await withdrawAccept(requester, accept);
    await expect(read(bidder, NSID.accept, accept)).rejects.toMatchObject(invalid('does not exist'));
    expect(await findReceipt(requester, bidder.did, accept)).toBeUndefined();
    const receipt = await publishReceipt(bidder, accept, rfp.value.payload);
    expect(await findReceipt(createParty(requester), bidder.did, refOf(accept))).toEqual(receipt);
  });

  it('never takes a failed lookup for an absent or invalid record', async () => {
    const rfp = await newRfp(requester);
    const get = network.repos.get.bind(network.repos);
    vi.spyOn(network.repos, 'get')
      .mockImplementationOnce(get)
      .mockRejectedValueOnce(new Error('no binding today'));
    await expect(read(bidder, NSID.rfp, rfp)).rejects.toThrow('no binding today');
    await network.pds.stop();
    await expect(findBid(requester, bidder.did, rfp)).rejects.toMatchObject({ reason: 'Unreachable' });
    await expect(newRfp(requester)).rejects.toMatchObject({ reason: 'Unreachable' });
  });

  it('closes bidding ten minutes after the RFP, by its key if it has no date', async () => {
    const rfp = await newRfp(requester);
    expect(rfpClosesAt(rfp)).toBe(clock.now() + 10 * MINUTE);
    expect(rfpClosesAt({ ...rfp, value: {} })).toBeCloseTo(clock.now() + 10 * MINUTE, -1);
    expect(rfpClosesAt({ uri: atUri(requester.did, NSID.rfp, 'x'), value: {} })).toBe(Infinity);
  });

  it('reads the cost of a paid bid', async () => {
    const rfp = await newRfp(requester);
    const price = {
      $type: NSID.x402Terms,
      cost: 5,
      currency: 'USDC',
      frequency: 'hourly',
      prepay: true,
      url: 'https://pay.test',
    };
    const terms = await plantSigned(bidder, atUri(bidder.did, NSID.x402Terms, 'a'), price);
    await plantSigned(bidder, bidUris(bidder.did, rfp).bid, {
      $type: NSID.bid,
      rfp: refOf(rfp),
      payload: refOf(terms),
    });
    expect(await findBid(requester, bidder.did, rfp)).toMatchObject({ terms: { free: false, cost: 5 } });
  });

  it('grants a guest the audiences named for its subject and our issuer', async () => {
    const { accept } = await agree(requester, bidder);
    const subject = guestSubject({ bidder: 'did:plc:b', requester: 'did:plc:r', role: 'web' });
    const granted = async () => (await readGrant(bidder, accept, { subject, issuer: 'ours' })).audiences;
    expect(await granted()).toEqual([]);
    const role = (aud, iss, sub = 'actx:b:plc:r:role:web') => ({ definition: { aud, iss, sub } });
    const roles = {
      a: role('a', ''),
      b: role('b', 'ours'),
      c: role('c', 'theirs'),
      d: role('d', '', 'other'),
      e: 1,
    };
    await plant(requester, rbacUri(accept), { $type: NSID.rbac, roles });
    expect(await granted()).toEqual(['a', 'b']);
  });
});

describe('a record', () => {
  it('is refused under a swapped CID, or as another kind of record', async () => {
    const [rfp, other] = [await newRfp(requester), await newRfp(requester)];
    await expect(read(bidder, NSID.rfp, { ...rfp, cid: other.cid })).rejects.toMatchObject(
      invalid('not the version'),
    );
    await expect(read(bidder, NSID.bid, rfp)).rejects.toMatchObject(invalid('is not a'));
  });

  it('is refused once changed, or copied to another repo', async () => {
    const rfp = await newRfp(requester);
    const changed = await plant(requester, rfp.uri, { ...rfp.value, extra: 1 });
    const copied = await plant(bidder, rfp.uri.replace(requester.did, bidder.did), rfp.value);
    for (const record of [changed, copied]) {
      await expect(read(bidder, NSID.rfp, record)).rejects.toMatchObject(invalid('no valid signature'));
    }
  });

  it('counts from when its key is bound until five minutes after that is undone', async () => {
    const late = await newParty(network, { bound: false });
    const rfp = await newRfp(late);
    await expect(read(bidder, NSID.rfp, rfp)).rejects.toMatchObject(invalid("not its author's"));
    await bindKey(late, 'market_requester');
    expect(await read(bidder, NSID.rfp, rfp)).toEqual(rfp);
    await late.account.remove(NSID.keyBinding, parseAtUri(keyBindingUri(late.did, late.key.did)).rkey);
    await clock.advance(5 * MINUTE);
    await expect(read(bidder, NSID.rfp, rfp)).rejects.toMatchObject(invalid("not its author's"));
  });

  it("may be signed by a key in its author's DID document, but not by one in its issuer's", async () => {
    const key = await importKey(generateSecret());
    let owner = 'did:web:issuer.test';
    vi.spyOn(network.directory, 'keys').mockImplementation(async (did) => (did === owner ? [key.did] : []));
    const { uri, value } = await newRfp(requester);
    const statement = { $type: NSID.signature, key: key.did, issuer: owner };
    const cid = attestationCid(value, statement, requester.did);
    // As bare URL-safe text, beside a remote proof: both are forms that peers may write.
    const signature = Buffer.from(await key.sign(CID.fromString(cid).bytes)).toString('base64url');
    const signatures = [linkTo(value.payload), { ...statement, cid, signature }];
    const rfp = await plant(requester, uri, { ...value, signatures });
    await expect(read(bidder, NSID.rfp, rfp)).rejects.toMatchObject(invalid("not its author's"));
    owner = requester.did;
    expect(await read(bidder, NSID.rfp, rfp)).toEqual(rfp);
  });

  it('is refused if one of its signatures is broken', async () => {
    const { uri, value } = await newRfp(requester);
    await plant(requester, uri, { ...value, signatures: [...value.signatures, { $type: NSID.signature }] });
    await expect(find(bidder, NSID.rfp, uri)).rejects.toMatchObject(invalid('no valid signature'));
  });
});

describe('a forgery is refused:', () => {
  it("an accept of someone else's RFP", async () => {
    const { accept } = await agree(requester, bidder);
    const stranger = await newParty(network);
    const forged = await plantSigned(stranger, atUri(stranger.did, NSID.accept, 'a'), accept.value);
    await expect(read(bidder, NSID.accept, forged)).rejects.toMatchObject(invalid("someone else's rfp"));
  });

  it('a bid on another RFP', async () => {
    const { bid } = await agree(requester, bidder);
    const rfp = await newRfp(requester);
    await plant(bidder, bidUris(bidder.did, rfp).bid, bid.value);
    await expect(findBid(requester, bidder.did, rfp)).rejects.toMatchObject(invalid('another RFP'));
  });

  it('a receipt with anything swapped', async () => {
    const { accept, receipt } = await contract(requester, bidder);
    const other = await agree(requester, bidder);
    for (const [change, words] of [
      [{ cid: other.accept.cid }, 'not bound'],
      [{ accept: linkTo(other.accept) }, 'another accept'],
      [{ bid: linkTo(other.bid) }, 'another bid'],
      [{ bid: linkTo(other.rfp) }, 'as its bid'],
      [{ payload: other.rfp.value.payload }, 'not asked for'],
    ]) {
      await plantSigned(bidder, receiptUri(bidder.did, accept), { ...receipt.value, ...change });
      await expect(findReceipt(requester, bidder.did, accept)).rejects.toMatchObject(invalid(words));
    }
  });

  it("a stranger's delete, and a requester's report of termination", async () => {
    const { receipt } = await contract(requester, bidder);
    const terminated = { $type: NSID.terminated, reason: 'oom', observedAt: timestamp(clock.now()) };
    for (const [party, payload] of [
      [await newParty(network), release],
      [requester, terminated],
    ]) {
      const { envelope } = await publishEvent(party, { receipt, payload });
      await expect(readEvent(bidder, envelope)).rejects.toMatchObject(invalid('not from the party'));
    }
  });

  it("another contract's termination", async () => {
    const name = { type: NSID.terminated };
    const [over, held] = [await finishedContract(requester, bidder), await contract(requester, bidder)];
    const { envelope } = await findEvent(requester, bidder.did, over.receipt, name);
    await plant(bidder, eventUris(bidder.did, held.receipt, name).envelope, envelope.value);
    await expect(findEvent(requester, bidder.did, held.receipt, name)).rejects.toMatchObject(
      invalid('another contract'),
    );
  });

  it('a tunnel proof for another DID, session, role or peer', async () => {
    const challenge = { binding: 'ab', role: 'client', peer: bidder.did };
    const proof = await tunnelIdentity(requester).prove(challenge);
    const { verify } = tunnelIdentity(bidder);
    await verify(requester.did, challenge, proof);
    const impostor = tunnelIdentity({ ...bidder, did: requester.did });
    for (const attempt of [
      [bidder.did, challenge, proof],
      [requester.did, { ...challenge, binding: 'cd' }, proof],
      [requester.did, { ...challenge, role: 'server' }, proof],
      [requester.did, { ...challenge, peer: requester.did }, proof],
      [requester.did, challenge, await impostor.prove(challenge)],
      [requester.did, challenge, undefined],
    ]) {
      await expect(verify(...attempt)).rejects.toMatchObject({ reason: 'Unauthenticated' });
    }
  });

  it('host keys that could not be pinned safely', () => {
    expect(hostKeysFault([HOST_KEY])).toBeUndefined();
    expect(hostKeysFault([])).toMatch('no ssh-ed25519');
    expect(hostKeysFault([HOST_KEY, HOST_KEY])).toMatch('two keys');
    expect(hostKeysFault([HOST_KEY, { ...HOST_KEY, type: 'ssh-rsa' }])).toMatch('malformed');
    expect(hostKeysFault([{ ...HOST_KEY, publicKey: `${HOST_KEY.publicKey}\n* ssh-rsa` }])).toMatch(
      'malformed',
    );
    expect(hostKeysFault([{ ...HOST_KEY, fingerprint: 'SHA256:x' }])).toMatch('fingerprint');
  });
});
