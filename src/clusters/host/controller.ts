import { shorten } from '../../control/conditions.ts';
import { AGAIN, Controller, type Result, WAIT } from '../../control/controller.ts';
import { recordWarning } from '../../control/events.ts';
import { MINUTE, SECOND, timestamp } from '../../host/clock.ts';
import { CLUSTER_LABEL } from '../../infra/names.ts';
import { Cluster } from '../../kinds/cluster.ts';
import type { Key } from '../../kinds/kind.ts';
import { GROUP, MAX_PREPARING_MINUTES } from '../../kinds/names.ts';
import { ClusterLink, type Drain, Node, NodeClaim } from '../../kinds/node.ts';
import { unlessExists } from '../../store/store.ts';
import { CLAIM_FINALIZER } from '../claims/controller.ts';
import { hasEnded, isAdmitted } from '../claims/phase.ts';
import { clusterKeyOf, expiryOf, isWantedBy, type NodeContext, type OfCluster } from '../context.ts';
import { isClosedByUs, reopen } from '../drain/cordon.ts';
import { advanceDrain } from '../drain/drain.ts';
import { isReady } from '../kubernetes.ts';
import { ifRegistered } from '../marks.ts';
import { labelsFor, linkKey, tokenRef } from '../names.ts';
import type { TenantView } from '../tenant-view.ts';
import { issueToken, revokeToken } from './join-token.ts';
import { Lookout } from './lookout.ts';
import { nextNodeStep, type NodeStep } from './node-step.ts';

export const NODE_FINALIZER = `node.${GROUP}/teardown`;

/** A token outlasts the time to join, which a bidder's preparing puts off, so that a slow node fails for being slow. */
const TOKEN_MARGIN = (MAX_PREPARING_MINUTES + 2) * MINUTE;

/** A bidder is avoided only for what may be its doing. */
const BLAMELESS = ['ClaimGone', 'NodeDeleted', 'Released', 'Expired'];

const KEPT = { phase: 'Running', drain: undefined } as const;

type Waiting = Extract<NodeStep, { do: 'wait' }>;

/** The node host: takes each Node record from its token and claim, through its join and its drain, to the end of its machine. */
export function nodeHost(context: NodeContext): Controller<Node> {
  const { runtime, vault } = context;
  const { store, clock } = runtime;
  const controller = new Controller(runtime, Node, {
    name: 'nodemarket',
    workers: 32,
    finalizer: NODE_FINALIZER,
    reconcile,
    removed,
  });
  const write = { manager: controller.manager };
  const lookouts = new WeakMap<TenantView, Lookout>();
  const secretsOf = ({ metadata }: OfCluster) => vault.workspace(metadata.namespace);

  async function reconcile(node: Node): Promise<Result> {
    const { metadata, spec, status } = node;
    const view = context.viewOf(clusterKeyOf(node));
    const [cluster, claim] = await Promise.all([
      store.get(Cluster, clusterKeyOf(node)),
      store.get(NodeClaim, metadata),
    ]);
    // Nobody revives the API server of a cluster that is going, so a teardown must not need it.
    if (!isWantedBy(cluster, node))
      return metadata.deletionTimestamp ? tearDown(node, claim, undefined) : remove(node);
    const mayHavePods = status.receipt && !status.ending && claim && isAdmitted(claim);
    if (metadata.deletionTimestamp && !mayHavePods) return tearDown(node, claim, view);
    if (status.phase === 'Ended') return giveUp(node, claim, view);
    if (!view) return wait(node, "waiting for the cluster's API server");

    const { steadySince } = vault.health;
    const tokenLife = cluster.spec.joinTimeoutSeconds * SECOND + TOKEN_MARGIN;
    const registered =
      ifRegistered(view.nodes.get({ namespace: '', name: metadata.name })) ??
      (status.receipt && (await view.findNode(metadata.name)));
    if (spec.drain && !status.receipt && !registered) return remove(node);
    const isSick = status.receipt && registered && !isReady(registered);
    const step = nextNodeStep(node, {
      claim,
      registered,
      joinTimeoutSeconds: cluster.spec.joinTimeoutSeconds,
      watchedSince: view.since,
      steadySince,
      linkedSince: view.linkedSince.get(metadata.name),
      outlook: isSick ? outlookFor(node, claim, view) : undefined,
      expiresAt: expiryOf(context, metadata),
      now: clock.now(),
    });
    switch (step.do) {
      case 'claim': {
        const link = await store.get(ClusterLink, linkKey(cluster.metadata));
        if (link?.status.phase !== 'Listening')
          return wait(node, link?.status.message ?? "waiting for the cluster's link");
        await issueToken(secretsOf(node), view, node, clock.now() + tokenLife);
        await writeClaim(node, view);
        return AGAIN;
      }
      case 'adopt':
        return writeClaim(node, view);
      case 'confirm':
        return confirm(node, claim as NodeClaim);
      case 'wait': {
        if (status.receipt) await revokeToken(secretsOf(node), view, node);
        // Its time to join has begun anew, and its token has to last as long.
        else if (steadySince > Date.parse(metadata.creationTimestamp))
          await issueToken(secretsOf(node), view, node, steadySince + tokenLife);
        const reason = metadata.deletionTimestamp ? 'Deleted' : spec.drain;
        if (reason) return status.receipt ? drain(node, cluster, view, reason, step) : remove(node);
        if (status.drain || (registered && isClosedByUs(registered))) await reopen(view, metadata.name);
        await controller.setStatus(node, {
          ...saying(status, step),
          claimed: true,
          ...(status.receipt && KEPT),
        });
        return { after: step.after };
      }
      case 'end': {
        const { reason, message } = step;
        const bidder = BLAMELESS.includes(reason) ? undefined : claim?.status.winner;
        const ending = { reason, message: shorten(message), bidder, at: timestamp(clock.now()) };
        await controller.setStatus(node, {
          ...saying(status, step),
          phase: 'Ended',
          ending,
          drain: undefined,
        });
        await recordWarning(
          runtime,
          cluster,
          status.receipt ? 'NodeLost' : 'NodeFailed',
          `${metadata.name}: ${message}`,
        );
        return AGAIN;
      }
    }
  }

  function outlookFor(node: Node, claim: NodeClaim | undefined, view: TenantView) {
    const lookout = lookouts.get(view) ?? new Lookout(context, view, clusterKeyOf(node));
    lookouts.set(view, lookout);
    return lookout.outlookFor(claim?.status.winner, () => controller.wake(node.metadata));
  }

  /** The scaler can call a drain off until the record is deleted, and the drain is checked once more after that. */
  async function drain(
    node: Node,
    cluster: Cluster,
    view: TenantView,
    reason: Drain['reason'],
    health: Waiting,
  ): Promise<Result> {
    const { metadata, status } = node;
    const warn = (what: string, message: string) =>
      recordWarning(runtime, cluster, what, `${metadata.name}: ${message}`);
    const outcome = await advanceDrain(view, node, {
      reason,
      expiresAt: expiryOf(context, metadata),
      warn: (message) => warn('DrainOverdue', message),
    });
    switch (outcome.is) {
      case 'Empty':
        return reason === 'Deleted'
          ? tearDown(node, await store.get(NodeClaim, metadata), view)
          : remove(node);
      case 'Draining': {
        const message = [outcome.message, health.message].filter(Boolean).join('; ');
        const said = saying(status, { reason, message, next: outcome.next ?? health.next });
        await controller.setStatus(node, { ...said, phase: 'Draining', drain: outcome.drain });
        const after = Math.min(outcome.after ?? Infinity, health.after ?? Infinity);
        return after < Infinity ? { after } : WAIT;
      }
      case 'BackedOut': {
        // For an idle node to get work is no failure.
        const failure =
          reason === 'Idle' ? undefined : { message: shorten(outcome.message), at: timestamp(clock.now()) };
        const drainFailure = failure ?? status.drainFailure;
        await controller.setStatus(node, { ...saying(status, health), ...KEPT, drainFailure });
        if (failure) await warn('DrainBackedOut', `it is kept: ${failure.message}`);
        await store.patch(Node, metadata, { metadata: { uid: metadata.uid }, spec: { drain: null } }, write);
        return AGAIN;
      }
    }
  }

  /** Only as it was read, since the scaler may want it again. */
  async function remove({ metadata }: Node): Promise<void> {
    await store.delete(Node, metadata, { uid: metadata.uid, resourceVersion: metadata.resourceVersion });
  }

  async function writeClaim(node: Node, view: TenantView): Promise<void> {
    const { namespace, name, ownerReferences } = node.metadata;
    const cluster = clusterKeyOf(node);
    const metadata = {
      namespace,
      name,
      ownerReferences,
      labels: labelsFor(cluster),
      finalizers: [CLAIM_FINALIZER],
    };
    const { drain: _, ...placement } = node.spec;
    const secrets = { tokenRef: tokenRef(cluster, name), serverCARef: view.tenant.caRef };
    const spec = { ...placement, ...secrets, nodeName: name, adoptJoinedNode: node.status.receipt };
    await store.create(NodeClaim, { metadata, spec }, write).catch(unlessExists);
  }

  /** The receipt is recorded first: from then on the node can be adopted if its claim is lost. */
  async function confirm(node: Node, { metadata, status }: NodeClaim): Promise<Result> {
    const { joinedAt = timestamp(clock.now()) } = node.status;
    await controller.setStatus(node, { phase: 'Running', claimed: true, joinedAt, receipt: status.receipt });
    await store.patch(
      NodeClaim,
      metadata,
      { metadata: { uid: metadata.uid }, status: { joinedAt } },
      { ...write, subresource: 'status' },
    );
    return AGAIN;
  }

  /** A claim that has ended stays for a while with its record, to say why. Any other has to be told to let go. */
  async function giveUp(
    node: Node,
    claim: NodeClaim | undefined,
    view: TenantView | undefined,
  ): Promise<void> {
    if (claim && !hasEnded(claim)) await store.delete(NodeClaim, claim.metadata);
    await shutOut(node, view);
  }

  /** A record that went without its finalizer leaves a claim of ours that the scaler cannot see. */
  async function removed(key: Key): Promise<void> {
    const claim = await store.get(NodeClaim, key);
    if (!claim?.metadata.labels?.[CLUSTER_LABEL]) return;
    await store.delete(NodeClaim, key, { uid: claim.metadata.uid });
    await shutOut(claim, context.viewOf(clusterKeyOf(claim)));
  }

  async function tearDown(
    node: Node,
    claim: NodeClaim | undefined,
    view: TenantView | undefined,
  ): Promise<Result> {
    if (claim) await store.delete(NodeClaim, claim.metadata);
    const [rental] = context.rentalsOf(node.metadata);
    const left = (expiryOf(context, node.metadata) ?? Infinity) - clock.now();
    const words = rental?.status ?? { message: 'giving the machine back' };
    // The change also tells the scaler that the node no longer counts.
    const reason = left > 0 ? 'Releasing' : 'Expired';
    try {
      if (claim || rental)
        await controller.setStatus(node, { ...saying(node.status, { ...words, reason }), phase: 'Draining' });
    } finally {
      await shutOut(node, view);
    }
    if (claim || rental) return left > 0 && left < Infinity ? { after: left } : WAIT;
  }

  async function shutOut(node: OfCluster, view: TenantView | undefined): Promise<void> {
    await revokeToken(secretsOf(node), view, node);
    await view?.removeNode(node.metadata.name);
  }

  async function wait(node: Node, message: string): Promise<Result> {
    await controller.setStatus(node, { ...node.status, message, next: undefined });
    return WAIT;
  }

  return controller;
}

function saying(status: Node['status'], { reason, message, next }: Omit<Waiting, 'do'>): Node['status'] {
  return { ...status, reason, message: message && shorten(message), next };
}
