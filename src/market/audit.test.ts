import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { startNetwork } from '../../test/support/network.ts';
import { agree, finishedContract, newParty } from '../../test/support/party.ts';
import { hasReason } from '../host/errors.ts';
import { auditChain } from './audit.ts';
import { collectChain } from './chain.ts';
import { NSID } from './nsid.ts';
import { createParty } from './party.ts';

async function setUp(options) {
  const network = await startNetwork();
  const [requester, bidder] = await Promise.all([newParty(network), newParty(network, options)]);
  const chain = await collectChain(requester, await finishedContract(requester, bidder));
  return { network, requester, bidder, chain, full: { bindings: requester.bindings } };
}

async function passes(text, options) {
  try {
    return (await auditChain(JSON.parse(text), options)).ok;
  } catch (error) {
    if (error instanceof SyntaxError || hasReason(error, 'InvalidInput')) return false;
    throw error;
  }
}

describe('an audit', () => {
  it('passes a whole contract, collected in order', async () => {
    const { chain, full } = await setUp();
    const { vm, rfp, freeTerms, wifConfig, bid, accept, receipt, event } = NSID;
    const events = [NSID.onNetwork, NSID.hostKeys, NSID.delete, NSID.terminated].flatMap((type) => [
      type,
      event,
    ]);
    expect(chain.map(({ value }) => value.$type)).toEqual([
      vm,
      rfp,
      freeTerms,
      wifConfig,
      bid,
      accept,
      receipt,
      ...events,
    ]);
    const report = await auditChain(chain, full);
    expect(report).toMatchObject({ ok: true, problems: [] });
    expect(report.records[6].checked).toEqual(
      expect.arrayContaining(['CID', 'signature', 'key binding', 'receipt binding']),
    );
  });

  it('fails on any one changed byte', async () => {
    const { chain, full } = await setUp();
    const text = JSON.stringify(chain);
    const change = [fc.noBias(fc.nat(text.length - 1)), fc.integer({ min: 1, max: 127 }), fc.boolean()];
    const property = fc.asyncProperty(...change, async (at, bits, online) => {
      const changed =
        text.slice(0, at) + String.fromCharCode(text.charCodeAt(at) ^ bits) + text.slice(at + 1);
      expect(await passes(changed, online ? full : {})).toBe(false);
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });

  it('notices the changes that no hash covers: a record key, and the spare bits of a signature', async () => {
    const { chain } = await setUp();
    const text = JSON.stringify(chain);
    for (const { uri } of chain) {
      const moved = uri.slice(0, -1) + (uri.endsWith('a') ? 'b' : 'a');
      expect(await passes(text.replace(`{"uri":"${uri}","cid"`, `{"uri":"${moved}","cid"`))).toBe(false);
    }
    const { $bytes } = chain.at(-1).value.signatures[0].signature;
    const respelled = $bytes.slice(0, -1) + String.fromCharCode($bytes.charCodeAt(85) + 1);
    expect(await passes(text.replace($bytes, respelled))).toBe(false);
  });

  it('wants every record, once, unless it checks signatures only', async () => {
    const { chain, full, requester, bidder } = await setUp();
    for (const index of [0, 1, 2, 3, 4, 5, 6, 7, 8]) {
      expect((await auditChain(chain.toSpliced(index, 1), full)).ok).toBe(false);
    }
    expect((await auditChain(chain.slice(1))).ok).toBe(true);
    expect((await auditChain([...chain, chain[1]])).ok).toBe(false);
    const unfinished = await collectChain(requester, await agree(requester, bidder));
    expect(await auditChain(unfinished, full)).toMatchObject({
      ok: false,
      problems: ['there is no valid receipt'],
    });
  });

  it('names a record signed by an unbound key, which signatures alone cannot show', async () => {
    const { chain, full } = await setUp({ bound: false });
    expect((await auditChain(chain, full)).records[4]).toMatchObject({
      ok: false,
      problem: expect.stringContaining('key'),
    });
    expect((await auditChain(chain)).ok).toBe(true);
  });

  it('gives no verdict when a key cannot be looked up', async () => {
    const { chain, network, requester } = await setUp();
    await network.pds.stop();
    await expect(auditChain(chain, createParty(requester))).rejects.toMatchObject({ reason: 'Unreachable' });
  });

  it('fails on nothing, and says where its input is malformed', async () => {
    expect(await auditChain([])).toEqual({ ok: false, records: [], problems: ['there are no records'] });
    await expect(auditChain({})).rejects.toThrow('not an array');
    await expect(auditChain([null])).rejects.toThrow('index 0 is not an object');
    await expect(
      auditChain([
        { uri: 'a', cid: 'b', value: {} },
        { uri: 'a', cid: 'b' },
      ]),
    ).rejects.toThrow('index 1 has no valid "value"');
  });
});
