import { InvalidArgumentError, Option } from 'commander';
import type { Api } from '../../client/api.ts';
import { usageOf, type UsageOptions } from '../../client/usage.ts';
import { SECOND } from '../../host/clock.ts';
import { parseDuration } from '../../kinds/quantity.ts';
import type { UsageReport } from '../../market/usage-reader.ts';
import type { Figures } from '../../market/usage.ts';
import { action, command } from '../command.ts';
import { badInput, FAILED } from '../failure.ts';
import { memberNamed } from '../invitations.ts';
import { columns, counted, type Format, formatOption, note, print, printData } from '../output.ts';
import * as parse from '../parse.ts';
import { during } from '../progress.ts';

type Account = UsageReport['accounts'][number];
type Options = Omit<UsageOptions, 'peers'> & { peer?: string[]; output?: Format };

const HEADINGS = ['RENTALS', 'RUNNING', 'HOURS', 'CPU-HOURS', 'MEM-GIB-HOURS', 'DISK-GIB-HOURS'];
/** For each account. */
const MAX_PROBLEM_LINES = 10;

const TIME = /^(\d{4}-\d\d)(?:-(\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d{1,9})?)?(Z|[+-]\d\d:\d\d)?)?)?$/;

/** Shared by both flags, so that "--since 1h --until 1h" is as empty as it looks. */
const now = Date.now();

export const usage = command(
  'usage',
  'Add up what was rented and sold, for each peer, from the signed records',
  {
    'The last week, day by day': 'tender usage --since 7d --by day',
    'March with one peer, who gets the same figures':
      'tender usage --since 2026-03 --until 2026-04 --peer did:plc:abc123',
  },
)
  .option('--since <when>', 'from this month, date or time (UTC), or this long ago (default: ever)', moment)
  .option('--until <when>', 'up to, and not including, this one (default: now)', moment)
  .addOption(new Option('--by <unit>', 'a row for each day or month (UTC)').choices(['day', 'month']))
  .option(
    '--peer <who>',
    'only contracts with this DID or invited member; repeatable',
    parse.repeated(parse.who),
  )
  .addOption(formatOption())
  .action(action(show));

function moment(text: string): Date {
  // A bare number, such as a year, would pass for seconds.
  const ago = /[a-z]$/i.test(text) ? parseDuration(text) : undefined;
  const time = ago === undefined ? parseTime(text) : now - ago * SECOND;
  if (time >= 0 && new Date(time).getUTCFullYear() <= 9999) return new Date(time);
  throw new InvalidArgumentError(
    'Give a month, date or time since 1970, such as 2026-03, 2026-03-01 or 2026-03-01T09:30, or an age such as 7d or 12h.',
  );
}

function parseTime(text: string): number {
  const [, month, day = '01', clock = '00:00', seconds = '', zone = 'Z'] =
    TIME.exec(text.toUpperCase()) ?? [];
  // Date.parse takes 30 February for a day in March.
  if (!month || new Date(`${month}-${day}`).getUTCDate() !== Number(day)) return Number.NaN;
  return Date.parse(`${month}-${day}T${clock}${seconds}${zone}`);
}

async function show(api: Api, { since, until, by, peer, output }: Options) {
  if (since && since.getTime() > now)
    throw badInput(
      `--since is in the future: ${since.toISOString()}`,
      'Times are in UTC unless they name an offset.',
    );
  if (since && until && since >= until)
    throw badInput(
      '--since must be before --until',
      'The period stops short of --until: for one day, give the next.',
    );
  const peers = peer && (await Promise.all(peer.map((who) => memberNamed(api, who))));
  const unknown = peers?.find((who) => !who.startsWith('did:'));
  if (unknown)
    throw badInput(
      `"${unknown}" is neither a DID nor a member whom you invited`,
      'To see the peers, leave out --peer.',
    );
  const report = await during('reading the records', ({ step }) =>
    usageOf(api, { since, until, by, peers }, (verified) =>
      step(`still reading: ${verified} rentals verified`),
    ),
  );

  if (output) await printData(report, output);
  else print(...describe(report, by));
  if (report.complete) return 0;
  note('tender: the figures are incomplete', ...report.accounts.flatMap(problemLines));
  return FAILED;
}

function describe({ since, until, complete, accounts }: UsageReport, by?: string): string[] {
  const period = `${since ? `from ${since} ` : ''}until ${until}`;
  const active = accounts.filter(({ rows }) => rows.length > 0);
  if (active.length === 0)
    return [`${complete ? 'Nothing was rented or sold' : 'Nothing could be counted'} ${period}.`];
  const widths: number[] = [];
  const tables = active.flatMap((account) => {
    const { side, did, rows, total, problems } = account;
    const table = [
      [...(by ? [by.toUpperCase()] : []), 'PEER', ...HEADINGS],
      ...rows.map((row) => [...(row.period ? [row.period] : []), row.peer, ...cells(row)]),
      ...(rows.length > 1 ? [['Total', ...(by ? [''] : []), ...cells(total)]] : []),
    ];
    const title = `${side === 'rented' ? 'Rented' : 'Sold'} by ${nameOf(account)} (${did})`;
    return ['', `${title}${problems.length > 0 ? ', incomplete' : ''}:`, ...columns(table, widths)];
  });
  return [`Usage ${period}`, ...tables];
}

function cells({ rentals, running, hours, cpuHours, memGibHours, diskGibHours }: Figures): string[] {
  const amounts = [hours, cpuHours, memGibHours, diskGibHours];
  return [
    String(rentals),
    String(running),
    ...amounts.map((amount) => (amount > 0 && amount < 0.001 ? '<0.001' : amount.toFixed(3))),
  ];
}

/** A peer that is down is one line, however many contracts it has. */
function problemLines(account: Account): string[] {
  const counts = new Map<string, number>();
  const lines: string[] = [];
  for (const { reason, record, peer, message } of account.problems) {
    const fault = reason === 'Invalid' ? 'did not verify' : 'could not be read';
    const text = `${peer ? `with ${peer} ` : ''}${fault}: ${message}`;
    if (record) counts.set(text, (counts.get(text) ?? 0) + 1);
    else lines.push(message);
  }
  for (const [text, count] of counts) lines.push(`${counted(count, 'contract')} ${text}`);
  const more = lines.splice(MAX_PROBLEM_LINES).length;
  if (more > 0) lines.push(`and ${more} more, which -o json lists`);
  return lines.map((line) => `  ${nameOf(account)}: ${line}`);
}

function nameOf({ side, name }: Account): string {
  return `${side === 'rented' ? 'requester' : 'bidder'}/${name}`;
}
