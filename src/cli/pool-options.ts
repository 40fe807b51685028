// The flags of `cluster create` that say which nodes a cluster may have.
import { InvalidArgumentError, Option } from 'commander';
import { MAX_NODES } from '../kinds/node-network.ts';
import type { NodePool } from '../kinds/node-pool.ts';
import { DEFAULT_SIZE } from '../kinds/quantity.ts';
import { badInput } from './failure.ts';
import * as parse from './parse.ts';

type Item<Field extends keyof NodePool> = NonNullable<NodePool[Field]> extends (infer T)[] ? T : never;

const count = (least: number) => parse.whole(least, MAX_NODES);

const FLAGS: { [Field in keyof NodePool]-?: Option } = {
  minNodes: flag('--min-nodes <count>', 'nodes to keep even with no pods (default: 0)', count(0)),
  maxNodes: flag('--max-nodes <count>', 'the most nodes to rent (default: 10)', count(0)),
  maxCpus: flag('--max-cpus <count>', 'the most CPUs of all nodes together', parse.whole(1, 1_000_000)),
  maxMem: flag('--max-mem <size>', 'the most memory of all nodes together', parse.size),
  nodeSizes: flag(
    '--node-size <cpus/mem[/disk]>',
    'rent only this size; repeatable',
    parse.repeated(nodeSize),
  ),
  nodeLabels: flag('--node-label <key=value>', 'a label for every node; repeatable', labels),
  nodeTaints: flag(
    '--node-taint <key[=value]:effect>',
    'a taint for every node; repeatable',
    parse.repeated(taint),
  ),
  bidderDids: flag('--bidder <did>', 'rent only from this bidder; repeatable', parse.repeated(parse.did)),
  denyBidderDids: flag('--deny <did>', 'never rent from this bidder; repeatable', parse.repeated(parse.did)),
  nodeTtlSeconds: flag(
    '--node-ttl <time>',
    'how long each node is rented for (default: 24h)',
    parse.duration,
  ),
  replaceBeforeSeconds: flag(
    '--replace-before <time>',
    'how long before its contract ends a node is replaced (default: 15m)',
    parse.duration,
  ),
  consolidate: new Option('--no-consolidate', 'never move pods to empty an underused node'),
  consolidateAfterSeconds: flag(
    '--consolidate-after <time>',
    'how long a node is underused before it is drained (default: 5m)',
    parse.durationOrNone,
  ),
  underusedPercent: flag(
    '--underused <percent>',
    'a node is underused while less than this is requested (default: 50)',
    (text) => parse.whole(1, 100)(text.replace(/%$/, '')),
  ),
  maxDraining: flag('--max-draining <count>', 'how many nodes may be drained at once (default: 1)', count(1)),
};

export const poolOptions = Object.values(FLAGS);

/** The fields that the flags set. Those that cannot all be met are refused, before anything is installed. */
export async function poolOf(given: object): Promise<Partial<NodePool>> {
  const values = new Map(Object.entries(given));
  const pool = Object.fromEntries(
    Object.entries(FLAGS).map(([field, option]) => [field, values.get(option.attributeName())]),
  );
  const [fault] = (await import('../kinds/node-pool.ts')).faultsOf(pool);
  if (!fault) return pool;
  const flagOf = (field: string) => FLAGS[field as keyof NodePool].long ?? field;
  const [problem, next] = fault.message.replaceAll(/\bmax[A-Z]\w+/g, flagOf).split(': ');
  throw badInput(
    `${flagOf(fault.field)}: ${problem}`,
    next ? `${next.charAt(0).toUpperCase()}${next.slice(1)}.` : 'See: tender cluster create --help',
  );
}

function flag<T>(flags: string, description: string, read: (text: string, earlier: T) => T): Option {
  return new Option(flags, description).argParser(read);
}

/** As `tender get nodes` shows one. */
function nodeSize(text: string): Item<'nodeSizes'> {
  const [, cpus, mem, disk = DEFAULT_SIZE.disk] =
    /^(\d+)(?:cpus?)?\/([^/]+)(?:\/([^/]+))?$/i.exec(text) ?? [];
  if (!cpus || !mem)
    throw new InvalidArgumentError('Give CPUs, memory and, if you like, disk: 4/8G or 4cpu/8G/50G.');
  return { cpus: Number(cpus), mem: parse.size(mem), disk: parse.size(disk) };
}

function labels(text: string, earlier?: Record<string, string>): Record<string, string> {
  const [, key, value = ''] = /^([^=]+)=(.*)$/.exec(text) ?? [];
  if (!key) throw new InvalidArgumentError('Give KEY=VALUE, such as team=shop.');
  return { ...earlier, [key]: value };
}

/** As `kubectl taint` takes one. */
function taint(text: string): Item<'nodeTaints'> {
  const [, key, value, effect] =
    /^([^=:]+)(?:=([^:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)$/.exec(text) ?? [];
  if (!key)
    throw new InvalidArgumentError(
      'Give KEY=VALUE:EFFECT or KEY:EFFECT, where the effect is NoSchedule, PreferNoSchedule or NoExecute.',
    );
  return { key, value, effect: effect as Item<'nodeTaints'>['effect'] };
}
