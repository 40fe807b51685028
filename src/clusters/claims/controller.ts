import { AGAIN, Controller, type Result, WAIT } from '../../control/controller.ts';
import { hasReason, TenderError } from '../../host/errors.ts';
import { contractNameOf } from '../../infra/names.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { isOver } from '../../kinds/contract-phase.ts';
import { Infra } from '../../kinds/infra.ts';
import { GROUP } from '../../kinds/names.ts';
import { NodeClaim } from '../../kinds/node.ts';
import { nodeBundle } from '../../machines/node.ts';
import { sameRef } from '../../market/refs.ts';
import { clusterKeyOf, isWantedBy, type NodeContext } from '../context.ts';
import { bundleRef, entryName, infraKey } from '../names.ts';
import { declareEntry, type Place, releaseEntry, takeOverEntry } from './node-infra.ts';
import { ended, following, hasEnded } from './phase.ts';

export const CLAIM_FINALIZER = `nodeclaim.${GROUP}/release`;

/** The reason of a claim whose entry may not have been written yet. */
const DECLARING = 'Declaring';

/** Turns each claim into an entry of its cluster's Infra, and follows the contract that comes of it. */
export function claimController({ runtime, vault }: NodeContext): Controller<NodeClaim> {
  const { store } = runtime;
  const controller = new Controller(runtime, NodeClaim, {
    name: 'nodeclaim',
    workers: 8,
    finalizer: CLAIM_FINALIZER,
    reconcile,
  });

  async function reconcile(claim: NodeClaim): Promise<Result> {
    const place = claim.status.infra ?? (await placeFor(claim));
    if (claim.metadata.deletionTimestamp) return settle(claim, place);
    const cluster = await store.get(Cluster, clusterKeyOf(claim));
    // A cluster's deletion waits for its claims, so they cannot be left to go with their owner.
    if (!isWantedBy(cluster, claim))
      return void (await store.delete(NodeClaim, claim.metadata, { uid: claim.metadata.uid }));
    if (hasEnded(claim)) {
      await releaseEntry(store, claim, place);
      return removeBundle(claim, place);
    }
    const contract = await contractAt(claim, place);
    if (claim.spec.adoptJoinedNode && claim.status.phase !== 'Running') return adopt(claim, place, contract);
    if (!contract) return request(claim, place, cluster);

    const followed = await report(claim, following(claim, contract));
    if (followed.status.phase === 'Running') await removeBundle(claim, place);
    if (hasEnded(followed)) return AGAIN;
  }

  /** The bundle, the status and then the entry: a repeat finds the same names. */
  async function request(claim: NodeClaim, place: Place, cluster: Cluster): Promise<Result> {
    const { metadata, spec, status } = claim;
    const infra = await store.get(Infra, { namespace: metadata.namespace, name: place.name });
    const isOurs = ({ name }: { name: string }) => name === place.contract;
    const isDeclared = status.phase !== 'Pending' && status.reason !== DECLARING;
    const isAwaited = status.phase === 'Bidding' && infra?.spec.contracts.some(isOurs);
    // To declare it again would be to rent a second machine.
    if ((isDeclared && !isAwaited) || infra?.status.contracts?.find(isOurs)?.phase === 'Released') {
      await report(claim, ended(claim, 'Lost', 'ContractGone', 'its contract was deleted'));
      return AGAIN;
    }
    if (isDeclared) return WAIT;

    const bidding = { phase: 'Bidding' as const, message: 'asking for a machine', infra: place };
    let latest = claim;
    if (status.phase === 'Pending') {
      const secrets = vault.workspace(metadata.namespace);
      const [token, ca] = await Promise.all([secrets.get(spec.tokenRef), secrets.get(spec.serverCARef)]);
      if (!token || !ca)
        throw new TenderError(
          'NoJoinSecret',
          'the vault does not have the token and the CA that the claim names',
        );
      const bundle = nodeBundle({ name: spec.nodeName, slot: spec.slot, ca, token });
      await secrets.put(bundleRef(place.computeContract), JSON.stringify(bundle));
      latest = await report(claim, { ...bidding, reason: DECLARING }).catch(async (error: unknown) => {
        // Its finalizer was taken off, and the sweep may have looked before the bundle was there.
        if (hasReason(error, 'NotFound')) await removeBundle(claim, place);
        throw error;
      });
    }
    if (await declareEntry(store, claim, place, cluster.spec))
      await report(latest, { ...bidding, reason: 'Requesting' });
    return WAIT;
  }

  /** Only the rental that the node joined under will do, and only while it is held. */
  async function adopt(
    claim: NodeClaim,
    place: Place,
    contract: ComputeContract | undefined,
  ): Promise<Result> {
    const { receipt } = contract?.status.contract ?? {};
    const wanted = claim.spec.adoptJoinedNode;
    if (
      contract?.status.phase !== 'Held' ||
      contract.spec.release ||
      !receipt ||
      !wanted ||
      !sameRef(receipt, wanted)
    ) {
      await report(
        claim,
        ended(claim, 'Failed', 'NotAdoptable', 'the rental that the node joined under is no longer held'),
      );
      return AGAIN;
    }
    const adopting = await report(claim, {
      phase: 'Adopting',
      message: 'taking over the rental of a lost claim',
      infra: place,
    });
    await takeOverEntry(store, claim, place);
    await report(adopting, following(adopting, contract));
  }

  /** The claim goes only when its contract is over, and none can be rented any more. */
  async function settle(claim: NodeClaim, place: Place): Promise<Result> {
    const infra = await releaseEntry(store, claim, place);
    // Until it has seen the release, the Infra's controller may yet be creating the contract.
    if (infra && infra.status.observedGeneration !== infra.metadata.generation) return WAIT;
    const contract = await contractAt(claim, place);
    if (!contract || isOver(contract)) return removeBundle(claim, place);
    if (!hasEnded(claim)) {
      const { reason, message, next } = contract.status;
      await report(claim, { ...claim.status, reason, message, next });
    }
    return WAIT;
  }

  /** A new claim gets an entry of its own. One that adopts looks for the entry of its namesake. */
  async function placeFor(claim: NodeClaim): Promise<Place> {
    const key = infraKey(clusterKeyOf(claim));
    const nodes = claim.spec.adoptJoinedNode && (await store.get(Infra, key))?.spec.nodes;
    const contract =
      nodes?.find(({ nodeClaimRef }) => nodeClaimRef.name === claim.metadata.name)?.contract ??
      entryName(claim.metadata.uid);
    return { name: key.name, contract, computeContract: contractNameOf(Infra.kind, key.name, contract) };
  }

  function contractAt({ metadata }: NodeClaim, place: Place): Promise<ComputeContract | undefined> {
    return store.get(ComputeContract, { namespace: metadata.namespace, name: place.computeContract });
  }

  function removeBundle({ metadata }: NodeClaim, place: Place): Promise<void> {
    return vault.workspace(metadata.namespace).remove(bundleRef(place.computeContract).path);
  }

  /** `joinedAt` is the node host's: not ours to write, nor to compare. */
  async function report(claim: NodeClaim, status: NodeClaim['status']): Promise<NodeClaim> {
    const { joinedAt: _, ...ours } = claim.status;
    const before = { ...claim, status: ours };
    const after = await controller.setStatus(before, { ...status, joinedAt: undefined });
    return after === before ? claim : after;
  }

  return controller;
}
