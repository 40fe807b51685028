import { startBidder } from '../../src/bidder/bidder.ts';
import { expiryController } from '../../src/bidder/expiry.ts';
import { Cache } from '../../src/control/cache.ts';
import { Infras } from '../../src/infra/infras.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { NamespaceVM } from '../../src/kinds/machine.ts';
import { Bidder, Requester } from '../../src/kinds/parties.ts';
import { Backend } from '../../src/machines/backend.ts';
import { startRequester } from '../../src/requester/requester.ts';
import { RELAY_URL } from '../world/atmosphere.ts';
import { Hypervisor } from './hypervisor.ts';

export const BY_USER = { manager: 'user' };
export const keyOf = (name) => ({ namespace: 'default', name });

const REFS = { plcRef: { name: 'plc' }, pdsRef: { name: 'pds' }, accountRef: { path: 'account' } };

/** A host whose every process has `party`, `requester`, `contracts` (a cache) and `infras`. */
export async function addRequester(world, spec = {}) {
  const host = world.addHost('requester');
  const draft = { metadata: keyOf('requester'), spec: { ...REFS, ...spec } };
  const object = await host.disk.store.create(Requester, draft, BY_USER);
  host.programs.push(async (process) => {
    process.contracts = new Cache(process.runtime, ComputeContract);
    process.infras = new Infras(process.runtime, process.contracts, async () => process.requester);
    await process.contracts.start();
    await process.infras.start();
    process.requester = await startRequester({
      ...optionsOf(process),
      object,
      relayUrls: [RELAY_URL],
      process,
    });
    process.fetch = process.requester.site.fetch;
  });
  return host;
}

/** A host with a `hypervisor`, whose every process has `party` and `bidder`. */
export async function addBidder(world, name, spec = {}) {
  const host = world.addHost(name);
  host.hypervisor = new Hypervisor(host);
  const usual = {
    guestControlPlaneRef: { name: 'guests' },
    capacity: { cpus: 8, mem: '16G', disk: '200G' },
    heartbeatIntervalSeconds: 120,
  };
  await host.disk.store.create(
    Bidder,
    { metadata: keyOf(name), spec: { ...REFS, ...usual, ...spec } },
    BY_USER,
  );
  host.programs.push(async (process) => {
    const { runtime, vault } = process;
    const backends = [
      new Backend(runtime, vault, 'namespace', NamespaceVM, host.hypervisor.driverOf(process)),
    ];
    await backends[0].machines.start();
    await expiryController(runtime, backends).start();
    const object = host.disk.get(Bidder, name);
    const options = { ...optionsOf(process), object, backends, freeDisk: () => 2 ** 40, issuer: host.url };
    process.bidder = await startBidder(options);
    process.fetch = process.bidder.site.fetch;

    // As the component's supervisor does when only the limits change.
    const bidders = new Cache(runtime, Bidder);
    bidders.listen((_, latest) => void process.bidder.adjust(latest).catch(() => {}));
    await bidders.start();
  });
  return host;
}

function optionsOf(process) {
  const { runtime, world, vault, host } = process;
  process.party = world.atmosphere.partyOf(process);
  return { runtime, party: process.party, secrets: vault.workspace('default'), url: host.url };
}
