import { AGAIN, Controller, type Result } from '../../control/controller.ts';
import { SECOND } from '../../host/clock.ts';
import { Cluster, type ScalerState } from '../../kinds/cluster.ts';
import { ownedBy } from '../../kinds/kind.ts';
import { usualPool } from '../../kinds/node-pool.ts';
import { Node } from '../../kinds/node.ts';
import { unlessExists, unlessGone } from '../../store/store.ts';
import type { NodeContext } from '../context.ts';
import { NODE_FINALIZER } from '../host/controller.ts';
import { markNode } from '../marks.ts';
import { selectorFor } from '../names.ts';
import { decide, type Decision } from './decide.ts';
import { observe } from './observe.ts';
import { PodEvents } from './pod-events.ts';
import { awaitsOffer } from './reasons.ts';
import { setbacksOf } from './setbacks.ts';
import { startingPods } from './starting.ts';
import { FRESH, ordersFor, stateAfter } from './state.ts';

/** Offers are no objects of ours, so a pod that waits for a better one has them read again this often. */
const OFFER_INTERVAL = 5 * SECOND;
/** The longest that a node which has ended is kept, with its claim, to say why. */
const EPITAPH = 60 * SECOND;

/** Rents and releases each cluster's nodes, by creating their Node records and marking them to be drained. */
export function scaler(context: NodeContext): Controller<Cluster> {
  const { store, clock } = context.runtime;
  const controller = new Controller(context.runtime, Cluster, { name: 'scaler', workers: 4, reconcile });
  const write = { manager: controller.manager };
  const podEvents = new PodEvents();

  async function reconcile(stored: Cluster): Promise<Result> {
    // One that an older release stored lacks the newer fields.
    const cluster = { ...stored, spec: { ...usualPool(), ...stored.spec } };
    const { metadata, spec, status } = cluster;
    const earlier = { ...FRESH, ...status.scaler };
    const view = context.viewOf(metadata);
    if (metadata.deletionTimestamp) return;
    if (!view || !spec.running)
      return earlier.waiting.length + earlier.notices.length > 0
        ? save(cluster, { ...earlier, waiting: [], notices: [] })
        : undefined;

    // From the store: a cache that missed a node which was just made would have another rented.
    const nodes = (await store.list(Node, selectorFor(metadata))).items;
    const known = { ...earlier, ...setbacksOf(earlier, nodes, clock.now()) };
    const observed = await observe(context, view, cluster, nodes, known);
    const decision = decide(observed);
    const orders = ordersFor(cluster, decision, nodes, known);
    const waiting = [...decision.waiting, ...startingPods(observed.pods)];
    // First, so that a crash can skip a node's number but never give it out twice.
    await save(cluster, stateAfter(known, { ...decision, waiting }, orders.length, observed.now));

    const created = orders.map(({ metadata: names, spec: placement }) => {
      const own = { ...names, ownerReferences: [ownedBy(cluster)], finalizers: [NODE_FINALIZER] };
      return store.create(Node, { metadata: own, spec: placement }, write).catch(unlessExists);
    });
    const tended = nodes.map((node) => mark(node, decision));
    const marked = nodes.map((node) => markNode(view, node.metadata.name, spec));
    await Promise.all([...created, ...tended, ...marked]);
    const epitaphs = await Promise.all(nodes.map((node) => retire(cluster, node)));
    if (await podEvents.tell(view, decision.waiting)) return AGAIN;

    const wantsOffers = [...decision.waiting, ...decision.notices].some(awaitsOffer);
    const after = Math.min(decision.after ?? Infinity, wantsOffers ? OFFER_INTERVAL : Infinity, ...epitaphs);
    if (after < Infinity) return { after };
  }

  /** The node host does the draining. A record that has changed meanwhile causes another decision. */
  async function mark({ metadata, spec }: Node, { drain, release }: Decision): Promise<void> {
    const { name, resourceVersion, deletionTimestamp } = metadata;
    const reason =
      drain.find((each) => each.name === name)?.reason ?? (release.includes(name) ? 'Idle' : undefined);
    if (deletionTimestamp || reason === spec.drain) return;
    await store
      .patch(Node, metadata, { metadata: { resourceVersion }, spec: { drain: reason ?? null } }, write)
      .catch(unlessGone);
  }

  /** Deletes the record of a node that has ended, when it is time. Resolves to how long that is. */
  async function retire({ spec }: Cluster, { metadata, status }: Node): Promise<number> {
    if (!status.ending || metadata.deletionTimestamp) return Infinity;
    const left =
      Date.parse(status.ending.at) + Math.min(EPITAPH, spec.idleHoldSeconds * SECOND) - clock.now();
    if (left > 0) return left;
    await store.delete(Node, metadata, { uid: metadata.uid });
    return Infinity;
  }

  /** The rest of the status is the control plane's, whose writes are no reason to decide again. */
  async function save({ metadata: { namespace, name, uid } }: Cluster, state: ScalerState): Promise<void> {
    const draft = { metadata: { namespace, name, uid }, status: { scaler: state } };
    await store.apply(Cluster, draft, { ...write, subresource: 'status', force: true });
  }

  return controller;
}
