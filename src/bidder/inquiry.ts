import { messageOf, TenderError } from '../host/errors.ts';
import type { Bid } from '../kinds/bid.ts';
import type { Explanation } from '../kinds/fields.ts';
import { PREPARING } from '../kinds/names.ts';
import type { Backend } from '../machines/backend.ts';
import { attachedPolicies } from '../market/attached-policies.ts';
import { NSID } from '../market/nsid.ts';
import { configuredPolicy, evaluate } from '../market/policies.ts';
import { readRfp } from '../market/rfp.ts';
import { type Capacity, requestedSize } from './capacity.ts';
import { backendsOnSale, type BidderOptions } from './context.ts';
import { isEligible, place, type Placement, type Request } from './placement.ts';
import type { Situation } from './verdict.ts';

/** Gathers what `verdictOn` decides by. Throws `InvalidRecord` if the request is no good, and anything else if it cannot be read for now. */
export async function situationOf(
  options: BidderOptions,
  capacity: Capacity,
  { metadata, spec, status }: Bid,
): Promise<Situation> {
  const { party, object: bidder, runtime } = options;
  const { rfp, vm } = await readRfp(party, spec.rfp);
  const policies = [configuredPolicy(bidder.spec), ...(await attachedPolicies(party, rfp))];
  const request = { bidder, requester: spec.requesterDid, vm: vm.value };
  const policy = await evaluate(party, policies, {
    ours: party.did,
    theirs: request.requester,
    terms: NSID.freeTerms,
    cpus: requestedSize(vm.value).cpus,
    withOperators: capacity.limits.perRenter !== undefined,
  });
  const onSale = backendsOnSale(options);
  // The backend that was made ready for the bid serves it, unless the operator has taken that off sale since.
  const chosen = onSale.filter(({ name }) => name === status.backend);
  const candidates = chosen.length > 0 ? chosen : onSale;
  if (policy.allowed) await probeFor(request, candidates);
  return {
    ...request,
    name: metadata.name,
    policy,
    candidates,
    capacity,
    freeDisk: options.freeDisk(),
    now: runtime.clock.now(),
  };
}

/** A probe can take seconds, so none is made beyond the backend that will serve, and those that failed come last. */
async function probeFor(request: Request, backends: Backend[]): Promise<void> {
  const eligible = backends.filter((each) => isEligible(request, each));
  for (const backend of eligible.toSorted((a, b) => Number(!!a.fault) - Number(!!b.fault))) {
    await backend.check({ afresh: request.vm.net && backend.network?.status !== 'ok' });
    if ('backend' in place(request, [backend])) return;
  }
}

/** The first backend that can serve the request and is ready to, or why there can be no bid yet. */
export async function readyPlacement(
  options: BidderOptions,
  request: Request,
): Promise<Placement | Explanation> {
  const backends = backendsOnSale(options).filter((each) => isEligible(request, each));
  let failure: Explanation | undefined;
  let lastResort: [Backend, Placement] | undefined;
  for (const backend of backends) {
    if (!backend.findings) await backend.check();
    const placement = place(request, [backend]);
    if ('reason' in placement) continue;
    if (backend.preparations.failedLately(placement.flavor)) {
      lastResort ??= [backend, placement];
      continue;
    }
    const unready = await unreadiness(options, request, backend, placement);
    if (unready?.reason !== 'HostUnfit') return unready ?? placement;
    failure ??= unready;
  }
  if (failure || !lastResort) return failure ?? place(request, backends);
  return (await unreadiness(options, request, ...lastResort)) ?? lastResort[1];
}

/** Has the backend build or install what the guest needs. Resolves to why it is not ready, if it is not. */
async function unreadiness(
  { party, secrets }: BidderOptions,
  { requester, vm }: Request,
  { preparations }: Backend,
  { backend, flavor }: Placement,
): Promise<Explanation | undefined> {
  // A requester waits for a bidder that is preparing, but only if no other bids.
  if (secrets.health.outage) return { reason: PREPARING, message: 'is waiting for its vault' };
  // The role stays the same when a requester that waits makes its request anew.
  const asker = [party.did, requester, vm.role].join(' ');
  const found = await preparations.ask(flavor, asker);
  if (found.state === 'Preparing')
    return { reason: PREPARING, message: `is preparing its ${backend} backend: ${found.progress}` };
  if (found.state !== 'Failed') return undefined;
  const { error } = found;
  return {
    reason: 'HostUnfit',
    message: `could not prepare its ${backend} backend: ${messageOf(error)}`,
    next: error instanceof TenderError ? error.next : undefined,
  };
}
