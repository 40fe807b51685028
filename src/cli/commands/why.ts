import type { Api } from '../../client/api.ts';
import { daemonStatus } from '../../client/daemon.ts';
import { kindNamed } from '../../client/kinds.ts';
import { Objects } from '../../client/objects.ts';
import { readerOf } from '../../client/why.ts';
import { explain } from '../../explain/explain.ts';
import { describeSkew, TO_SET_CLOCK } from '../../kinds/clocks.ts';
import type { BackendStatus } from '../../kinds/parties.ts';
import { formatDuration } from '../../kinds/quantity.ts';
import { describeEnding } from '../../kinds/sandbox.ts';
import type { Account } from '../../kinds/why.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { describeEntry } from '../entries.ts';
import { columns, type Format, formatOption, linesOf, print, printData } from '../output.ts';
import { objectName } from '../parse.ts';
import { outageLines } from '../vault-report.ts';

export const why = command('why', 'Explain the state of an object, and what to do about it', {
  'See what a rental waits for, or why it failed': 'tender why contract/dev',
  'Follow an Infra to each of its machines': 'tender why infra/web',
  'Follow a cluster from its pods to their machines': 'tender why cluster/demo',
  'See why a bidder is down': 'tender why bidder/local-1',
})
  .argument('<kind/name>', 'a name alone means a contract')
  .offer(offers.contracts, offers.kinds, offers.labels)
  .argument('[name]')
  .offer(offers.namesOfKind)
  .addOption(formatOption())
  .action(action(tell));

async function tell(api: Api, first: string, second: string | undefined, { output }: { output?: Format }) {
  const { kind, name = '' } = objectName(first, second, 'contract');
  const accounts = await explain(readerOf(api), await new Objects(api, await kindNamed(api, kind)).get(name));
  const { vault } = (await daemonStatus(api)) ?? {};
  if (output) return printData({ items: accounts, vaultOutage: vault?.outage }, output);
  print(
    ...accounts.flatMap((account) => describe(account).map((line) => '  '.repeat(account.depth) + line)),
    ...outageLines({ vault }),
  );
}

function describe({
  kind,
  name,
  phase,
  reason,
  message,
  next,
  deleting,
  timeline,
  ends,
  bids = [],
  entries = [],
  scaler,
  warnings = [],
  sandbox,
  backends = [],
  drained,
  clocks = [],
  unattended,
  events,
}: Account): string[] {
  const state = [phase && `is ${phase}`, reason && reason !== phase && `(${reason})`]
    .filter(Boolean)
    .join(' ');
  const details = [
    unattended && ['stalled', unattended],
    next && ['next', next],
    deleting && ['deleting', `held by ${deleting.join(', ')}`],
    drained && ['drained', 'it sells nothing new. To sell again: tender resume'],
    ...clocks.map(({ role, name: whose, skewMs }) => [
      'clock',
      `of ${role === 'pds' ? `our PDS, ${whose},` : whose} is ${describeSkew(skewMs)}`,
    ]),
    clocks.length > 0 && next !== TO_SET_CLOCK && ['', TO_SET_CLOCK],
    timeline && ['steps', stepsOf(timeline)],
    ends && ['ends', ends],
    ...bids.flatMap(({ did, verdict, message: said, next: advice }) => [
      ['bidder', `${did} ${verdict}${said ? `: ${said}` : ''}`],
      // With no winner, the way to mend any one bidder's refusal may be the one that is wanted.
      phase === 'Failed' && advice && advice !== next && ['', advice],
    ]),
    ...entries.map((entry) => ['entry', describeEntry(entry)]),
    ...(scaler ? scalerRows(scaler) : []),
    ...warnings.map((warning) => ['warning', warning]),
    ...(sandbox ? sandboxRows(sandbox) : []),
    ...backends.flatMap(backendRows),
    ...events.map((event) => {
      const age = formatDuration(Date.now() - Date.parse(event.lastTimestamp));
      return ['event', `${event.reason} (${event.count}x, last ${age} ago): ${event.message}`];
    }),
  ].filter((row) => Array.isArray(row));
  return [
    `${kind.toLowerCase()}/${name} ${state}${message ? `: ${message}` : ''}`,
    ...columns(details).map((line) => `  ${line}`),
  ];
}

function sandboxRows(result: NonNullable<Account['sandbox']>): string[][] {
  const rows = (name: 'stdout' | 'stderr') =>
    linesOf(result[name]).map((line, index) => [index === 0 ? name : '', line]);
  return [['result', describeEnding(result)], ...rows('stdout'), ...rows('stderr')];
}

function backendRows({ name, state, routeOut, message, next }: BackendStatus): string[][] {
  const verdict = {
    Works: routeOut ? 'works' : 'works, with no route out',
    Unfit: 'is unfit',
    Unchecked: 'is not checked yet',
  }[state];
  return [['backend', `${name} ${verdict}${message ? `: ${message}` : ''}`], ...(next ? [['', next]] : [])];
}

function scalerRows({
  waiting,
  notices = [],
  backoffUntil,
  denials,
}: NonNullable<Account['scaler']>): string[][] {
  const left = (time: string) => Date.parse(time) - Date.now();
  return [
    ...waiting.flatMap(({ pod, reason, message, next }) => [
      ['waiting', `pod/${pod} (${reason}): ${message}`],
      ...(next ? [['', next]] : []),
    ]),
    ...notices.flatMap(({ reason, message, next }) => [
      ['nodes', `(${reason}) ${message}`],
      ...(next ? [['', next]] : []),
    ]),
    ...(backoffUntil && left(backoffUntil) > 0
      ? [['backoff', `nothing is rented for another ${formatDuration(left(backoffUntil))}`]]
      : []),
    ...denials
      .filter(({ until }) => left(until) > 0)
      .map(({ did, until }) => ['avoiding', `${did}, for another ${formatDuration(left(until))}`]),
  ];
}

function stepsOf(timeline: Record<string, string>): string {
  const steps = Object.entries(timeline).map(([step, time]) => ({ step, at: Date.parse(time) }));
  const inOrder = steps.toSorted((a, b) => a.at - b.at);
  return inOrder
    .map(({ step, at }, index) => {
      const gap = at - (inOrder[index - 1]?.at ?? at);
      return index === 0
        ? `${step} at ${new Date(at).toISOString()}`
        : `${step} +${gap < 10_000 ? `${gap}ms` : formatDuration(gap)}`;
    })
    .join(', ');
}
