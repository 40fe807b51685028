import { describe, expect, it } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { startNetwork } from '../../test/support/network.ts';
import { newParty } from '../../test/support/party.ts';
import { MINUTE } from '../host/clock.ts';
import { NSID } from './nsid.ts';
import { judgeListing } from './offering-fit.ts';
import { endpointOf, publishHeartbeat, publishOffering, readListing, withdrawOffering } from './offering.ts';

const endpoint = 'https://seller.test';
const byTicket = { endpoints: [{ kind: 'iroh', address: `endpoint${'a'.repeat(60)}` }] };

describe('a listing', () => {
  it('is usable from its offering until its heartbeat is stale or it is withdrawn', async () => {
    const clock = new FakeClock();
    const bidder = await newParty(await startNetwork({ clock }));
    const judge = async (named) =>
      judgeListing(await readListing(bidder, bidder.did), { vm: {}, now: clock.now(), named });
    expect(await judge()).toMatchObject({ code: 'Offline' });
    await publishOffering(bidder, { endpoint });
    await clock.advance(5 * MINUTE);
    expect(await judge()).toEqual({ usable: true, endpoint });
    await clock.advance(1);
    expect(await judge()).toMatchObject({ code: 'Offline' });
    expect(await judge(true)).toMatchObject({ usable: true });
    await publishHeartbeat(bidder);
    expect(await judge()).toMatchObject({ usable: true });
    await withdrawOffering(bidder);
    expect(await judge(true)).toMatchObject({ reason: 'has withdrawn its offering' });
    expect(endpointOf(await readListing(bidder, bidder.did))).toBe(endpoint);
    await publishOffering(bidder, { endpoint });
    expect(await judge()).toMatchObject({ usable: true });
  });

  it.each([
    [{ maxCpus: 2, maxMem: '4G', maxDisk: '50G' }, {}, undefined],
    [{ maxCpus: 1 }, {}, 'offers at most 1 CPU'],
    [{ maxMem: '1G' }, { mem: '1025M' }, 'offers at most 1G of memory'],
    [{ maxDisk: '10G' }, { disk: '1T' }, 'offers at most 10G of disk'],
    [{ maxMem: 'plenty' }, {}, undefined],
    [{}, { nestedVirt: true }, 'has no nested virtualisation'],
    [{}, { flavor: 'node' }, 'sells no Kubernetes nodes'],
    [{ flavors: ['node'] }, { flavor: 'full' }, 'sells no VMs with the full image'],
    [{}, { isolation: 'vm' }, undefined],
    [{ isolation: ['namespace', 'vm'], flavors: [] }, { isolation: 'vm' }, undefined],
    [{ isolation: ['namespace'] }, { isolation: 'vm' }, 'sells no VMs'],
    [{ maxDisk: '1T', flavors: [] }, { isolation: 'vm' }, 'sells no VMs'],
    [{ flavors: ['node'] }, { flavor: 'gpu' }, 'does not sell that flavor of guest'],
    [byTicket, {}, undefined],
    [{}, { image: {} }, 'boots only its own images'],
    [{ appliesTo: [] }, {}, 'does not sell machines'],
    [
      { endpoints: [{ kind: 'https', address: 'https://me@seller.test' }] },
      {},
      'has no http(s) or iroh endpoint',
    ],
    [{ endpoints: [{ kind: 'iroh', address: endpoint }] }, {}, 'has no http(s) or iroh endpoint'],
  ])('with %j, asked for %j: %s', (fields, vm, reason) => {
    const offering = { appliesTo: [NSID.vm], endpoints: [{ kind: 'https', address: endpoint }], ...fields };
    expect(judgeListing({ offering }, { vm, now: 0, named: true }).reason).toBe(reason);
  });

  it.each([
    [{ ...byTicket, flavors: [] }, {}, 'is reached only through iroh'],
    [{}, {}, 'has guests that are reached only through iroh'],
    [{}, { kind: 'deno' }, undefined],
    [{ flavors: [] }, {}, undefined],
  ])('with %j, asked for %j without iroh: %s', (fields, vm, reason) => {
    const offering = { appliesTo: [NSID.vm], endpoints: [{ kind: 'https', address: endpoint }], ...fields };
    expect(judgeListing({ offering }, { vm, now: 0, named: true, iroh: false }).reason).toBe(reason);
  });
});
