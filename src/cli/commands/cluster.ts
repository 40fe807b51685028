import { basename } from 'node:path';
import { whileEnding } from '../../client/abandon.ts';
import type { Api } from '../../client/api.ts';
import {
  clustersOf,
  createCluster,
  deleteCluster,
  issueKubeconfig,
  listKubeconfigs,
  revokeKubeconfig,
  setRunning,
  stopCluster,
  untilReady,
} from '../../client/clusters.ts';
import { TenderError } from '../../host/errors.ts';
import { findProgram } from '../../host/programs.ts';
import type { Cluster } from '../../kinds/cluster.ts';
import { MAX_KUBECONFIG_SECONDS } from '../../kinds/local-api.ts';
import { MAX_CLUSTER_NAME } from '../../kinds/node-network.ts';
import { forceOption, warnOfAbandoned } from '../abandoned.ts';
import { commandIn } from '../advice.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { badInput } from '../failure.ts';
import { columns, type Format, formatOption, note, print, printData } from '../output.ts';
import * as parse from '../parse.ts';
import { poolOf, poolOptions } from '../pool-options.ts';
import { ensureInstalled } from '../programs.ts';
import { during } from '../progress.ts';
import { backUp, restore } from './cluster-backups.ts';
import { show } from './get.ts';

const DEFAULT_TTL = 8 * 3600;

interface CreateOptions {
  vm?: boolean;
  idleHold?: number;
  joinTimeout?: number;
  preload?: string[];
}

const ofOne = (name: string, summary: string, examples: Record<string, string>) =>
  command(name, summary, examples).argument('<name>', 'the cluster', parse.name).offer(offers.clusters);

const creation = command('create', 'Make a cluster with no nodes, and wait until it takes pods', {
  'With an image that needs no registry': 'tender cluster create demo --preload app.tar',
  'Always one node, and never over 16 CPUs': 'tender cluster create demo --min-nodes 1 --max-cpus 16',
})
  .argument('<name>', 'the cluster', parse.name)
  .option('--vm', 'rent only nodes with a kernel of their own')
  .option('--idle-hold <time>', 'how long a node with no work is kept (default: 2m)', parse.durationOrNone)
  .option('--join-timeout <time>', 'how long a machine may take to join (default: 5m)', parse.duration)
  .option('--preload <image.tar>', 'an OCI or docker archive for each node to load', parse.repeated(String))
  .offer('files');
for (const option of poolOptions) creation.addOption(option);

export const cluster = command('cluster', 'Run Kubernetes clusters that rent nodes when pods need them', {
  'Make one': 'tender cluster create demo',
  'Use it': 'tender cluster kubeconfig demo > demo.yaml && kubectl --kubeconfig demo.yaml get pods',
})
  .addCommand(creation.action(action(create)))
  .addCommand(
    command('list', 'List clusters', { 'With all that is known': 'tender cluster list -o yaml' })
      .option('-A, --all-namespaces', 'in every workspace')
      .addOption(formatOption())
      .action(action((api, options: { output?: Format }) => show(api, 'clusters', undefined, options))),
  )
  .addCommand(
    ofOne('kubeconfig', "Print a new administrator's kubeconfig", {
      'For half an hour': '(umask 077; tender cluster kubeconfig demo --ttl 30m > demo.yaml)',
    })
      .option('--ttl <time>', 'how long it works (default: 8h)', parse.duration)
      .action(action(kubeconfig)),
  )
  .addCommand(
    ofOne('kubeconfigs', 'List the kubeconfigs that still work', {
      'See their ids': 'tender cluster kubeconfigs demo',
    })
      .addOption(formatOption())
      .action(action(kubeconfigs)),
  )
  .addCommand(
    ofOne('revoke', 'Take away the rights of kubeconfigs', {
      'Revoke one': 'tender cluster revoke demo 3f9a01c7be',
    })
      .argument('[id...]')
      .offer(offers.clusterKubeconfigs)
      .option('--all', 'revoke every one')
      .action(action(revoke)),
  )
  .addCommand(
    ofOne('stop', 'Stop a cluster and release its nodes. Its data stays', {
      'Stop one': 'tender cluster stop demo',
    }).action(action(async (api, name: string) => stopAll(api, [await clustersOf(api).get(name)]))),
  )
  .addCommand(
    ofOne('start', 'Start a cluster, and wait until it takes pods', {
      'Start one': 'tender cluster start demo',
    }).action(action(start)),
  )
  .addCommand(
    ofOne('backup', "Write a cluster's objects, settings and images to one file, while it runs or not", {
      'Make a file with the time in its name': 'tender cluster backup demo /mnt/backups',
    })
      .argument('[file]', 'a file, a folder to make one in, or - for stdout', '.')
      .option('--force', 'replace the file if it is there')
      .action(action(backUp)),
  )
  .addCommand(
    command('restore', 'Make a cluster from a backup, and wait until it takes pods', {
      'Beside the one that it came from': 'tender cluster restore demo.tar.gz --name copy',
    })
      .argument('<file>', 'what "tender cluster backup" wrote, or - for stdin')
      .option('--name <name>', 'what to call it (default: as before)', clusterName)
      .action(action(restoreFrom)),
  )
  .addCommand(
    ofOne('delete', 'Delete a cluster with its data, and release its nodes', {
      'Delete one': 'tender cluster delete demo',
    })
      .addOption(forceOption())
      .action(action(remove)),
  );

async function create(api: Api, name: string, given: CreateOptions) {
  const { vm, idleHold, joinTimeout, preload = [] } = given;
  expectLinux();
  clusterName(name);
  const spec = {
    ...(await poolOf(given)),
    isolation: vm ? ('vm' as const) : undefined,
    idleHoldSeconds: idleHold,
    joinTimeoutSeconds: joinTimeout,
  };
  for (const file of preload) {
    const { checkArchive } = await import('../../host/image-archive.ts');
    await during(`checking ${file}`, () => checkArchive(file));
  }
  // A VM's image has its own.
  const nodesUseOurPrograms = process.getuid?.() === 0 && !vm;
  const [existing] = await Promise.all([clustersOf(api).find(name), installPrograms(nodesUseOurPrograms)]);
  if (existing) {
    throw new TenderError('AlreadyExists', `there is already a cluster "${name}"`, {
      next: `Use it (${lineFor(api, 'start', name)}), remove it (${lineFor(api, 'delete', name)}), or pick another name.`,
    });
  }
  const archives = preload.map((file) => ({ name: basename(file), file }));
  const created = await during(`creating cluster/${name}`, () =>
    createCluster(api, name, { ...spec, preload: archives }),
  );
  await announceWhenReady(api, created);
  sayHowToUse(api, name);
}

async function restoreFrom(api: Api, file: string, { name }: { name?: string }) {
  expectLinux();
  const restored = await restore(api, file, name);
  await announceWhenReady(api, restored);
  sayHowToUse(api, restored.metadata.name);
}

function expectLinux(): void {
  if (process.platform !== 'linux') throw new TenderError('Unsupported', 'hosting a cluster needs Linux');
}

function clusterName(text: string): string {
  if (text.length <= MAX_CLUSTER_NAME) return parse.name(text);
  throw badInput(
    "a cluster's name is part of its nodes' names, and this one is too long",
    `Use a name of up to ${MAX_CLUSTER_NAME} characters.`,
  );
}

function sayHowToUse(api: Api, name: string): void {
  note(
    'To use it:',
    `  (umask 077; ${lineFor(api, 'kubeconfig', name)} > ${name}.kubeconfig)`,
    `  ${findProgram('kubectl') ? 'kubectl' : 'tender kubectl --'} --kubeconfig ${name}.kubeconfig get nodes`,
  );
}

/** The daemon would install them too, but here the progress can be seen. */
async function installPrograms(forNodes: boolean): Promise<void> {
  const { CONTROL_PLANE_PROGRAMS, NODE_PROGRAMS } = await import('../../host/install/ensure.ts');
  for (const program of [...CONTROL_PLANE_PROGRAMS, ...(forNodes ? NODE_PROGRAMS : [])])
    await ensureInstalled(program);
}

function lineFor({ workspace }: Api, verb: string, name: string): string {
  return commandIn(workspace, `cluster ${verb} ${name}`);
}

async function announceWhenReady(api: Api, starting: Cluster): Promise<void> {
  const { name } = starting.metadata;
  process.once('SIGINT', () => {
    note(`The cluster goes on starting. To wait for it: ${lineFor(api, 'start', name)}`);
    process.kill(process.pid, 'SIGINT');
  });
  const { status } = await during(`starting cluster/${name}`, (progress) =>
    untilReady(api, starting, progress.object),
  );
  print(`cluster/${name} is ready at ${status.URL}`);
}

async function start(api: Api, name: string) {
  await announceWhenReady(api, await setRunning(api, await clustersOf(api).get(name), true));
}

export async function stopAll(api: Api, clusters: Cluster[]): Promise<void> {
  const stops = clusters.map(async (each) => {
    await during(`stopping cluster/${each.metadata.name}`, (progress) =>
      stopCluster(api, each, progress.object),
    );
    print(`stopped cluster/${each.metadata.name}`);
  });
  await Promise.all(stops);
}

async function remove(api: Api, name: string, options: { force?: boolean }) {
  const cluster = await clustersOf(api).get(name);
  const work = () =>
    during(`deleting cluster/${name}`, (progress) => deleteCluster(api, cluster, progress.object));
  const left = await whileEnding(api, [cluster], work, options);
  print(`deleted cluster/${name}`);
  warnOfAbandoned(left);
}

async function kubeconfig(api: Api, name: string, { ttl = DEFAULT_TTL }) {
  if (ttl > MAX_KUBECONFIG_SECONDS)
    throw badInput('a kubeconfig lasts a year at most', 'Give a shorter --ttl.');
  const {
    id,
    expiresAt,
    kubeconfig: text,
  } = await during('making the kubeconfig', () => issueKubeconfig(api, name, ttl));
  process.stdout.write(text);
  note(`This kubeconfig works until ${expiresAt}. To end it sooner: ${lineFor(api, 'revoke', name)} ${id}`);
}

async function kubeconfigs(api: Api, name: string, { output }: { output?: Format }) {
  const list = await listKubeconfigs(api, name);
  if (output) return printData(list, output);
  if (list.items.length === 0) return note(`The cluster "${name}" has no kubeconfigs.`);
  const rows = list.items.map(({ id, issuedAt, expiresAt }) => [id, issuedAt, expiresAt]);
  print(...columns([['ID', 'ISSUED', 'EXPIRES'], ...rows]));
}

async function revoke(api: Api, name: string, given: string[], { all = false }) {
  if (all === given.length > 0)
    throw badInput('give either ids or --all', `To see the ids: ${lineFor(api, 'kubeconfigs', name)}`);
  for (const id of all ? (await listKubeconfigs(api, name)).items.map((grant) => grant.id) : given) {
    await during(`revoking ${id}`, () => revokeKubeconfig(api, name, id));
    print(`revoked ${id}`);
  }
}
