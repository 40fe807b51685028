import { shorten } from '../../control/conditions.ts';
import { AGAIN, Controller, type Result, WAIT } from '../../control/controller.ts';
import { recordWarning } from '../../control/events.ts';
import { MINUTE, SECOND, timestamp } from '../../host/clock.ts';
import { Cluster } from '../../kinds/cluster.ts';
import type { Key } from '../../kinds/kind.ts';
import { GROUP, MAX_PREPARING_MINUTES } from '../../kinds/names.ts';
import { ClusterLink, Node, NodeClaim } from '../../kinds/node.ts';
import { unlessExists } from '../../store/store.ts';
import { CLAIM_FINALIZER } from '../claims/controller.ts';
import { hasEnded } from '../claims/phase.ts';
import { clusterKeyOf, isWantedBy, type NodeContext, type OfCluster } from '../context.ts';
import { CLUSTER_LABEL, labelsFor, linkKey, tokenRef } from '../names.ts';
import type { TenantView } from '../tenant-view.ts';
import { issueToken, revokeToken } from './join-token.ts';
import { nextNodeStep } from './node-step.ts';

export const NODE_FINALIZER = `node.${GROUP}/teardown`;

/** A token outlasts the time to join, which a bidder's preparing puts off, so that a slow node fails for being slow. */
const TOKEN_MARGIN = (MAX_PREPARING_MINUTES + 2) * MINUTE;

/** The node host: takes each Node record from its token and claim, through its join, to the end of its machine. */
export function nodeHost(context: NodeContext): Controller<Node> {
  const { runtime, vault } = context;
  const { store, clock } = runtime;
  const controller = new Controller(runtime, Node, {
    name: 'nodemarket',
    workers: 8,
    finalizer: NODE_FINALIZER,
    reconcile,
    removed,
  });
  const write = { manager: controller.manager };
  const secretsOf = ({ metadata }: OfCluster) => vault.workspace(metadata.namespace);

  async function reconcile(node: Node): Promise<Result> {
    const { metadata, status } = node;
    const view = context.viewOf(clusterKeyOf(node));
    const [cluster, claim] = await Promise.all([
      store.get(Cluster, clusterKeyOf(node)),
      store.get(NodeClaim, metadata),
    ]);
    // Nobody revives the API server of a cluster that is going, so a teardown must not need it.
    if (metadata.deletionTimestamp)
      return tearDown(node, claim, isWantedBy(cluster, node) ? view : undefined);
    if (!isWantedBy(cluster, node)) return void (await store.delete(Node, metadata, { uid: metadata.uid }));
    if (status.phase === 'Ended') return giveUp(node, claim, view);
    if (!view) return wait(node, "waiting for the cluster's API server");

    const { steadySince } = vault.health;
    const tokenLife = cluster.spec.joinTimeoutSeconds * SECOND + TOKEN_MARGIN;
    const step = nextNodeStep(node, {
      claim,
      registered:
        view.nodes.get({ namespace: '', name: metadata.name }) ??
        (status.receipt && (await view.findNode(metadata.name))),
      joinTimeoutSeconds: cluster.spec.joinTimeoutSeconds,
      watchedSince: view.since,
      steadySince,
      linkedSince: view.linkedSince.get(metadata.name),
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
      case 'wait':
        if (status.receipt) await revokeToken(secretsOf(node), view, node);
        // Its time to join has begun anew, and its token has to last as long.
        else if (steadySince > Date.parse(metadata.creationTimestamp))
          await issueToken(secretsOf(node), view, node, steadySince + tokenLife);
        await controller.setStatus(node, {
          ...status,
          claimed: true,
          message: step.message && shorten(step.message),
        });
        return { after: step.after };
      case 'end': {
        const { reason, message } = step;
        // A bidder is avoided only for what may be its doing.
        const bidder =
          reason === 'ClaimGone' || reason === 'NodeDeleted' || reason === 'Released'
            ? undefined
            : claim?.status.winner;
        const ending = { reason, message: shorten(message), bidder, at: timestamp(clock.now()) };
        await controller.setStatus(node, { ...status, phase: 'Ended', message: ending.message, ending });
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
    const secrets = { tokenRef: tokenRef(cluster, name), serverCARef: view.tenant.caRef };
    const spec = { ...node.spec, ...secrets, nodeName: name, adoptJoinedNode: node.status.receipt };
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
    const message = rental?.status.message ?? 'giving the machine back';
    if (claim || rental) await controller.setStatus(node, { ...node.status, phase: 'Draining', message });
    await shutOut(node, view);
    if (claim || rental) return WAIT;
  }

  async function shutOut(node: OfCluster, view: TenantView | undefined): Promise<void> {
    await revokeToken(secretsOf(node), view, node);
    await view?.evict(node.metadata.name);
  }

  async function wait(node: Node, message: string): Promise<Result> {
    await controller.setStatus(node, { ...node.status, message });
    return WAIT;
  }

  return controller;
}
