import { describe, expect, it } from 'vitest';
import { hasInterop, readInterop } from '../../test/support/interop.ts';
import { startNetwork } from '../../test/support/network.ts';
import { finishedContract, newParty } from '../../test/support/party.ts';
import { validateAsPeer } from '../../test/support/peer-lexicons.ts';
import { parseAtUri } from '../atproto/records.ts';
import { auditChain } from './audit.ts';
import { collectChain } from './chain.ts';
import { NSID } from './nsid.ts';
import { publishOffering } from './offering.ts';
import { eventUris, receiptUri } from './uris.ts';

const DID = 'did:plc:anyone';
const rkeyOf = (uri) => parseAtUri(uri).rkey;

describe.skipIf(!hasInterop)('other implementations (skipped without their data)', () => {
  it('derive the same record keys', () => {
    const vectors = readInterop('rkey-vectors.json');
    for (const { acceptUri: uri, acceptCid: cid, rkey } of vectors.receipt) {
      expect(rkeyOf(receiptUri(DID, { uri, cid }))).toBe(rkey);
    }
    for (const [type, [{ receiptUri: uri, rkey }]] of [
      [NSID.delete, vectors.vmDeletePayload],
      [NSID.terminated, vectors.vmTerminatedPayload],
    ]) {
      expect(rkeyOf(eventUris(DID, { uri }, { type }).payload)).toBe(rkey);
    }
  });

  it('make signatures and receipt bindings that we verify', async () => {
    const report = await auditChain(readInterop('signed-flow-a.json'));
    expect(report).toMatchObject({ ok: true, problems: [] });
    expect(report.records.filter(({ checked }) => checked.includes('signature'))).toHaveLength(4);
    expect(report.records.at(-1).checked).toContain('receipt binding');
  });

  it('fail the audit once a signature is changed, even in bits that base64 drops', async () => {
    const text = JSON.stringify(readInterop('signed-flow-a.json'));
    expect(await auditChain(JSON.parse(text.replace('NlYqw==', 'NlYqx==')))).toMatchObject({ ok: false });
  });

  it('find our records valid', async () => {
    const network = await startNetwork();
    const [requester, bidder] = [await newParty(network), await newParty(network)];
    const chain = await collectChain(requester, await finishedContract(requester, bidder));
    await publishOffering(bidder, {
      endpoint: 'https://seller.test',
      maxCpus: 2,
      maxMem: '4G',
      maxDisk: '20G',
    });
    const listed = [NSID.offering, NSID.heartbeat, NSID.keyBinding].map((nsid) =>
      network.repos.list(bidder.did, nsid),
    );
    expect(validateAsPeer([...chain, ...(await Promise.all(listed)).flat()])).toEqual([NSID.wifConfig]);
    expect(() => validateAsPeer([{ value: { ...chain[0].value, cpus: 0 } }])).toThrow('cpus');
  });
});
