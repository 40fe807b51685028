import { isWork } from '../../src/clusters/kubernetes.ts';
import { MINUTE, SECOND } from '../../src/host/clock.ts';
import { Cluster } from '../../src/kinds/cluster.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Node } from '../../src/kinds/node.ts';
import { createMarket, windDown } from '../market/market.ts';
import { BY_USER, keyOf } from '../market/parties.ts';
import { chooseFaults, mishap } from '../world/faults.ts';
import { LONGEST_DELAY } from '../world/network.ts';
import { Violation } from '../world/world.ts';
import { checkAlways } from './always.ts';
import { checkAtRest } from './at-rest.ts';
import { Clusters, NAME } from './clusters.ts';
import { addPods, anyPool, command, deleteCluster } from './commands.ts';

/** Covers the longest freeze, a node's grace when it is not Ready, and then its replacement after the longest backoff. */
const TIME_TO_SETTLE = 45 * MINUTE;
const SMALLEST = [{ cpus: 1, mem: '1G' }];
const BURST = 8;

export async function startClusters(world, bidders, { spareBidders = false } = {}) {
  const clusters = new Clusters(await createMarket(world, { bidders }));
  for (const bidder of clusters.market.bidders) bidder.isSpared = spareBidders;
  for (const check of [checkAlways, checkAtRest]) check(clusters);
  await clusters.market.start();
  return clusters;
}

/** The faults stop, and the cluster must come to rest: as its users left it, then with no pods, and then deleted. */
export async function windDownCluster(clusters) {
  const { world, disk, market } = clusters;
  world.calm();
  if (clusters.kubernetes) clusters.kubernetes.refusesEvictions = false;
  await world.sleep(LONGEST_DELAY);
  await world.settle(TIME_TO_SETTLE);
  if (clusters.cluster) {
    for (const app in clusters.kubernetes.replicas) clusters.kubernetes.scale(app, 0);
    await disk.store.patch(Cluster, keyOf(NAME), { spec: { minNodes: 0 } }, BY_USER);
    await world.sleep(SECOND);
    await world.settle(TIME_TO_SETTLE);
    await deleteCluster(clusters);
  }
  await windDown(market);
}

const running = ({ kubernetes }) =>
  kubernetes.pods.filter((pod) => isWork(pod) && pod.status.phase === 'Running').length;

/** A cluster whose users do anything, and in which anything goes wrong. */
async function clusterChaos(world) {
  const { random } = world;
  const clusters = await startClusters(world, random.pick([[{}], [{}, {}]]));
  await clusters.create(anyPool(world));
  addPods(clusters.kubernetes);
  // Heavy faults would keep most seeds from ever having a node that works.
  if (random.chance(0.5)) await world.until(() => running(clusters) > 0, MINUTE);
  chooseFaults(world);
  // A node takes several times the writes of a rental.
  if (world.rates.crash) world.rates.crash /= 2;
  for (const fault of ['slow kubelet', 'broken kubelet']) if (random.chance(0.3)) world.rates[fault] = 0.4;
  const mishaps = random.pick([0, 0.2, 0.4]);
  for (let turns = random.int(5, 12); turns > 0; turns--) {
    await world.sleep(random.chance(0.15) ? 0 : random.span(50, 2 * MINUTE));
    if (random.chance(mishaps)) mishap(world);
    else await command(clusters);
  }
  await world.sleep(random.span(50, MINUTE));
  await windDownCluster(clusters);
}

/** One node's life, with no fault but the crash that the run asks for: a pod, a machine, a join, work, a drain, the end. */
async function nodeLife(world) {
  // To a bidder this is a rental like any other, whose crash points `rental` tries.
  const clusters = await startClusters(world, [{}], { spareBidders: true });
  await clusters.create({ idleHoldSeconds: 5 });
  clusters.kubernetes.scale('web', 1);
  if (!(await world.until(() => running(clusters) === 1, 10 * MINUTE)))
    throw new Violation('a node outlasts one crash', 'the pod does not run');
  clusters.kubernetes.scale('web', 0);
  await world.sleep(SECOND);
  await world.settle(TIME_TO_SETTLE);
  await deleteCluster(clusters);
  await windDown(clusters.market);
  const { length } = clusters.market.ledger.machines;
  if (length !== 1) throw new Violation('a node outlasts one crash', `${length} machines were rented`);
}

/** Up and back to zero, while the requester is killed again and again between renting a machine and recording it. */
async function burst(world) {
  const clusters = await startClusters(world, [{}, {}]);
  const { requester, bidders, ledger } = clusters.market;
  const { random } = world;
  const isRecorded = (bid) =>
    requester.disk
      .all(ComputeContract)
      .some(({ status }) => status.contract?.receipt && status.contract.bid.uri === bid);
  // The receipt is what rents the machine. The requester dies before it can have read it.
  world.atmosphere.listeners.push(({ uri, value }) => {
    const bid = value?.bid?.uri;
    if (ledger.receipts.get(bid)?.uri !== uri || isRecorded(bid) || !requester.process || world.isCalm)
      return;
    world.count('killed between renting and recording');
    requester.crash('between renting and recording', random.span(50, 10 * SECOND));
  });
  await clusters.create({ maxNodes: BURST, nodeSizes: SMALLEST, idleHoldSeconds: 5 });
  clusters.kubernetes.scale('large', BURST);
  // Some seeds turn back while machines are still on their way.
  const patience = random.chance(0.5) ? random.span(SECOND, MINUTE) : 20 * MINUTE;
  if (await world.until(() => running(clusters) === BURST, patience)) world.count('burst ran in full');
  clusters.kubernetes.scale('large', 0);
  world.rates.crash = 0.01;
  await world.until(() => requester.disk.all(Node).length === 0, 5 * MINUTE);
  await windDownCluster(clusters);
  const left = bidders.flatMap(({ hypervisor }) => [...hypervisor.guests.keys()]);
  if (left.length > 0) throw new Violation('a burst returns to zero', `${left.length} guests are left`);
}

export const CLUSTERS = { cluster: clusterChaos, node: nodeLife, burst };
