// The faults that seeds with a cluster have found, each cut down to its cause, as in ../market/mended.ts.
import { Secret } from '../../src/clusters/kubernetes.ts';
import { MINUTE } from '../../src/host/clock.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Infra } from '../../src/kinds/infra.ts';
import { Node, NodeClaim } from '../../src/kinds/node.ts';
import { Violation } from '../world/world.ts';
import { loseClaim } from './commands.ts';
import { startClusters, windDownCluster } from './scenarios.ts';

/** `tell` begins as a pod asks for the cluster's first node. */
const story = (tell) => async (world) => {
  const clusters = await startClusters(world, [{}]);
  await clusters.create({ idleHoldSeconds: 0 });
  clusters.kubernetes.scale('web', 1);
  await tell(clusters);
  await world.sleep(2 * MINUTE);
  await windDownCluster(clusters);
};

async function reach(world, holds) {
  if (!(await world.until(holds, MINUTE))) throw new Violation('the story can be told', `never ${holds}`);
}

export const MENDED_IN_CLUSTERS = {
  'contract-deleted-while-bidding': story(async ({ world, disk, market }) => {
    market.bidders[0].freeze(MINUTE);
    await reach(world, () => disk.all(Infra)[0]?.status.contracts?.[0].reason === 'AwaitingBids');
    // The Infra's controller does not get to record that the contract is going.
    world.plan('failed write', /^apply Infra/, 2);
    const [{ metadata }] = disk.all(ComputeContract);
    await disk.store.delete(ComputeContract, metadata);
    world.always('a deleted contract stays deleted', () => {
      const namesakes = [...market.ledger.contracts.values()].filter(
        ({ object }) => object.metadata.name === metadata.name,
      );
      return namesakes.length > 1 && `${metadata.name} was made again`;
    });
  }),

  'token-revoked-during-an-attach': story(async ({ world, disk, kubernetes, market }) => {
    await reach(world, () => kubernetes.disk.all(Secret).length > 0 && disk.all(ComputeContract).length > 0);
    // What a teardown does that began before the cluster was attached, and ends after.
    const [{ metadata }] = disk.all(Node);
    market.requester.secrets.delete(`default/clusters/demo/tokens/${metadata.name}`);
    await disk.store.delete(Node, metadata);
  }),

  'claim-lost-before-its-entry': story(async (clusters) => {
    const { world, market } = clusters;
    world.plan('crash', /after vault put contracts/);
    await reach(world, () => !market.requester.process);
    await loseClaim(clusters);
  }),

  'claim-lost-beside-a-living-node': story(async (clusters) => {
    const { world, disk, market, kubernetes } = clusters;
    await reach(world, () => disk.all(NodeClaim)[0]?.status.phase === 'Running');
    world.plan('crash', /after vault put contracts/);
    kubernetes.scale('large', 1);
    await reach(world, () => !market.requester.process);
    await loseClaim(
      clusters,
      disk.all(NodeClaim).find(({ status }) => status.phase === 'Pending'),
    );
  }),

  'infra-deleted-while-a-node-boots': story(async ({ world, disk, market }) => {
    await reach(world, () => market.ledger.running.length > 0);
    // The claim does not get to record that its contract has ended.
    disk.listeners.push(({ object: { kind, status }, before }) => {
      if (kind === ComputeContract.kind && status.finishedAt && !before.status.finishedAt && !world.isCalm)
        world.plan('failed write', /^apply NodeClaim/);
    });
    await disk.store.delete(Infra, disk.all(Infra)[0].metadata);
  }),
};
