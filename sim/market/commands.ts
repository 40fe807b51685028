import { HOUR, MINUTE, SECOND, timestamp } from '../../src/host/clock.ts';
import { hasReason } from '../../src/host/errors.ts';
import { Bid } from '../../src/kinds/bid.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { ComputeVM } from '../../src/kinds/compute-vm.ts';
import { EphemeralInfra, Infra } from '../../src/kinds/infra.ts';
import { NamespaceVM } from '../../src/kinds/machine.ts';
import { Bidder } from '../../src/kinds/parties.ts';
import { BY_USER, keyOf } from './parties.ts';
import { bundleFor } from './secrecy.ts';

/** Few, so that they are used again. */
const NAMES = ['a', 'b', 'c', 'd'];
const OWN_SECRET = 'app/token';

/** What users do, and how often. Each returns false if there is nothing to do it to. */
const COMMANDS = {
  rent: [5, (market) => rent(market, freeName(market))],
  'rent with secrets': [3, (market) => rent(market, freeName(market), { withSecrets: true })],
  release: [
    3,
    (market) => withAny(market, market.requester, ComputeContract, patch({ spec: { release: true } })),
  ],
  'release by force': [
    1,
    (market) => withAny(market, market.requester, ComputeContract, patch({ spec: { abandon: true } })),
  ],
  extend: [2, extend],
  delete: [2, (market) => withAny(market, market.requester, ComputeContract, remove)],
  're-create': [2, (market) => withAny(market, market.requester, ComputeContract, recreate(market))],
  'apply an Infra': [3, applyInfra],
  'delete an Infra': [1, (market) => withAny(market, market.requester, infraKind(market), remove)],
  evict: [3, evict],
  drain: [1, drain],
  'delete a backend object': [2, (market) => withAny(market, anyBidder(market), NamespaceVM, remove)],
  'delete a sale': [
    1,
    (market) => withAny(market, anyBidder(market), market.world.random.pick([Bid, ComputeVM]), remove),
  ],
  'take off a finalizer': [2, (market) => withAny(market, anyBidder(market), NamespaceVM, removeByForce)],
};

const WEIGHTS = Object.fromEntries(Object.entries(COMMANDS).map(([name, [weight]]) => [name, weight]));

/** Does one thing that a user might, now. */
export async function command(market) {
  const { world } = market;
  for (;;) {
    const name = world.random.weighted(WEIGHTS);
    if ((await COMMANDS[name][1](market)) === false) continue;
    world.note('user', `did: ${name}`);
    return world.count(`command: ${name}`);
  }
}

/** With secrets, as `tender run --secret`: the client hands them to the daemon, which may die first. */
export async function rent(
  { world, requester },
  name,
  { withSecrets = false, spec = { ...template(world), ...lease(world) } } = {},
) {
  if (!name) return false;
  const path = `rentals/${name}/${world.random.bytes(4).toString('hex')}`;
  const draft = { metadata: keyOf(name), spec: { ...spec, secretsRef: withSecrets ? { path } : undefined } };
  const contract = await requester.disk.store.create(ComputeContract, draft, BY_USER);
  if (withSecrets) requester.process?.requester?.deposit(contract, bundleFor(path)).catch(unlessUnavailable);
}

/** Deletes all that the requester's users have made. */
export async function deleteAll({ world, requester: { disk } }) {
  world.note('user', 'deletes everything');
  for (const kind of [Infra, EphemeralInfra, ComputeContract])
    for (const object of disk.all(kind))
      if (!object.metadata.ownerReferences) await remove(disk.store, kind, object);
}

/** Most outlast the run, so that no expiry hides a leak. */
function template({ random }) {
  const ttlSeconds = random.chance(0.25) ? random.span(20, 600) : (12 * HOUR) / SECOND;
  return { cpus: random.int(1, 2), ttlSeconds };
}

function lease({ random }) {
  return random.pick([{}, {}, { renew: true }, { graceSeconds: random.span(20, 300) }]);
}

function freeName({ world, requester }) {
  return world.random.pick(NAMES.filter((name) => !requester.disk.get(ComputeContract, name)));
}

const anyBidder = ({ world, bidders }) => world.random.pick(bidders);
const infraKind = ({ world }) => (world.random.chance(0.8) ? Infra : EphemeralInfra);

/** One that is not over, if there is any. */
function withAny({ world }, { disk }, kind, act) {
  const all = disk.all(kind);
  const live = all.filter(({ status }) => !status.finishedAt);
  const object = world.random.pick(live.length > 0 && world.random.chance(0.8) ? live : all);
  return object ? act(disk.store, kind, object) : false;
}

const patch = (change) => (store, kind, object) => store.patch(kind, object.metadata, change, BY_USER);
const remove = (store, kind, { metadata: { namespace, name } }) => store.delete(kind, { namespace, name });

export async function removeByForce(store, kind, object) {
  await remove(store, kind, object);
  await patch({ metadata: { finalizers: [] } })(store, kind, object).catch((error) => {
    if (!hasReason(error, 'NotFound')) throw error;
  });
}

/** The name is taken again the moment that it is free, unless the faults have stopped by then. */
const recreate = (market) => async (store, kind, object) => {
  const { world, requester } = market;
  const { name } = object.metadata;
  if (!NAMES.includes(name)) return false;
  await remove(store, kind, object);
  const isFree = () => !requester.disk.get(kind, name);
  void world
    .until(isFree, MINUTE)
    .then(() => isFree() && !world.isCalm && rent(market, name, { withSecrets: world.random.chance(0.5) }));
};

/** Makes it, or edits it: entries come and go, and change their state and size. */
async function applyInfra(market) {
  const { world, requester } = market;
  const { random } = world;
  const kind = infraKind(market);
  const contracts = ['x', 'y']
    .filter(() => random.chance(0.8))
    .map((name) => ({
      name,
      state: random.weighted({ Requested: 4, Released: 1, Staged: 1 }),
      restartPolicy: random.pick(['Never', 'OnFailure']),
      ...template(world),
      ...(random.chance(0.4) && { ttlSeconds: undefined }),
    }));
  requester.secrets.set(`default/${OWN_SECRET}`, { bundle: JSON.stringify(bundleFor(OWN_SECRET)) });
  const secrets = contracts
    .filter(() => random.chance(0.3))
    .map(({ name }) => ({ contract: name, secretsRef: { path: OWN_SECRET } }));
  const spec = { contracts, secrets, ...(kind === EphemeralInfra && { ttlSeconds: random.span(60, 600) }) };
  await requester.disk.store.apply(kind, { metadata: keyOf('site'), spec }, BY_USER);
}

function extend(market) {
  const { world, requester } = market;
  const extendTo = timestamp(requester.now() + world.random.span(MINUTE, 48 * HOUR));
  return withAny(market, requester, ComputeContract, patch({ spec: { extendTo } }));
}

function evict(market) {
  const bidder = anyBidder(market);
  const sale = market.world.random.pick(
    bidder.disk.all(Bid).filter(({ spec, status }) => /Reserved|Won/.test(status.phase) && !spec.release),
  );
  if (!sale) return false;
  return patch({ spec: { release: { requestedAt: timestamp(bidder.now()) } } })(bidder.disk.store, Bid, sale);
}

/** Or ends the drain. */
function drain(market) {
  return withAny(market, anyBidder(market), Bidder, (store, kind, object) =>
    patch({ spec: { suspendParticipation: object.spec.suspendParticipation ? null : true } })(
      store,
      kind,
      object,
    ),
  );
}

function unlessUnavailable(error) {
  if (!hasReason(error, 'Unavailable')) throw error;
}
