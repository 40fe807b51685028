import { holdsCapacity } from '../bidder/bid-step.ts';
import type { Runtime } from '../control/runtime.ts';
import { TenderError } from '../host/errors.ts';
import { Bid } from '../kinds/bid.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished } from '../kinds/contract-phase.ts';
import type { Key, Resource } from '../kinds/kind.ts';
import { BIDDER_LABEL, DEFAULT_WORKSPACE, type Profile } from '../kinds/names.ts';
import { StateSync } from '../kinds/state-sync.ts';
import { NSID } from '../market/nsid.ts';
import { UNARCHIVED } from '../store/store.ts';
import { GATEWAY } from './gateway-profile.ts';
import { listed } from './lifetime.ts';
import { EXPOSED, exposureOf, MARKET } from './outside-market.ts';
import { NETWORK } from './private-network.ts';

// What a home leaves behind when its market or its profile changes.

/** The profiles under which a component runs. Undefined for one that a person made, which is never touched. */
function profilesOf({
  kind,
  metadata: { namespace, name },
}: {
  kind: string;
  metadata: Key;
}): Profile[] | undefined {
  if (kind === 'Exposure') {
    const exposed = EXPOSED.find((each) => name === exposureOf(each));
    return exposed && profilesOf({ kind: exposed, metadata: { namespace, name: MARKET } });
  }
  if (namespace !== DEFAULT_WORKSPACE && kind !== 'Requester') return undefined;
  if (kind === 'GatewayAPI' || kind === 'SshServer') return name === GATEWAY ? ['gateway'] : undefined;
  if (kind === 'Bidder' ? /^local-\d+$/.test(name) : name === 'local') return ['local'];
  if (['Plc', 'Pds', 'Relay', 'IngressProxy'].includes(kind))
    return name === NETWORK ? ['network'] : undefined;
  if (name !== MARKET) return undefined;
  return kind === 'Requester' ? ['requester', 'bidder', 'network'] : ['bidder'];
}

export function isOwn(object: Resource): boolean {
  return profilesOf(object) !== undefined;
}

export function isWanted(object: Resource, profiles: Profile[]): boolean {
  return profilesOf(object)?.some((profile) => profiles.includes(profile)) ?? true;
}

/** Only the party that made a contract can end it. Throws while a sale is unfinished or, with `rentals`, a rental. */
export async function refuseUnfinished({ store }: Runtime, { rentals }: { rentals: boolean }): Promise<void> {
  const contracts = rentals
    ? (await store.list(ComputeContract, UNARCHIVED)).items.filter((each) => !isFinished(each))
    : [];
  if (contracts.length > 0) {
    const names = listed(contracts.map(({ metadata }) => metadata.name));
    throw new TenderError(
      'Conflict',
      `this home cannot change its market or address while it rents machines: ${names}`,
      {
        next: 'Release them first, or use another home by setting TENDER_HOME. To see them: tender get contracts -A',
      },
    );
  }
  if ((await store.list(Bid, UNARCHIVED)).items.some(holdsCapacity)) {
    throw new TenderError('Conflict', 'this home cannot stop selling in its market while guests run here', {
      next: 'Take no new ones with "tender drain", and wait for those that "tender guests" lists, or evict them.',
    });
  }
  const { items } = await store.list(StateSync, { fields: 'status.phase!=Acked' });
  if (items.some(({ spec, status }) => spec.payload.records[0]?.$type === NSID.terminated && !status.acked)) {
    throw new TenderError(
      'Conflict',
      'the end of a guest has yet to be published, and its renter waits for that',
      {
        next: 'Try again once the market can be reached. See: tender get statesyncs',
      },
    );
  }
}

/** What is left to announce belongs to an account that the next bidder of that name may not have. Its renters find it in the repo. */
export async function forgetOutbox({ store }: Runtime): Promise<void> {
  const { items } = await store.list(StateSync, {
    namespace: DEFAULT_WORKSPACE,
    labels: `${BIDDER_LABEL}=${MARKET}`,
  });
  await Promise.all(items.map(({ metadata }) => store.delete(StateSync, metadata)));
}
