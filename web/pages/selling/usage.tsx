import { useState } from 'preact/hooks';
import type { Usage } from '../../../src/kinds/console.ts';
import type { Sales } from '../../../src/kinds/sales.ts';
import { useLoad } from '../../data/action.ts';
import { call } from '../../data/api.ts';
import { Button } from '../../ui/button.tsx';
import { Card } from '../../ui/page.tsx';
import { ErrorState, Loading, Notice, sentence } from '../../ui/states.tsx';
import { type Column, Table } from '../../ui/table.tsx';
import { RelativeTime } from '../../ui/time.tsx';
import { Choice } from '../choice.tsx';
import { count } from '../words.ts';
import { renterOf } from './guests.tsx';

type Account = Usage['accounts'][number];
type Row = Account['rows'][number];

interface Period {
  label: string;
  /** Whole days of UTC, today included. Default: all. */
  days?: number;
}

interface Grouping {
  label: string;
  by?: 'day' | 'month';
}

const MONTH: Period = { label: '30 days', days: 30 };
const PERIODS: Period[] = [
  { label: 'Today', days: 1 },
  { label: '7 days', days: 7 },
  MONTH,
  { label: 'Ever' },
];
const BY_PEER: Grouping = { label: 'By peer' };
const GROUPINGS: Grouping[] = [BY_PEER, { label: 'By day', by: 'day' }, { label: 'By month', by: 'month' }];

const DAY = 86_400_000;
const MOST_PROBLEMS = 5;

/** Reading the records is slow, so it is done on request rather than live. */
export function UsageCard({ sales }: { sales: Sales }) {
  const [period, setPeriod] = useState(MONTH);
  const [grouping, setGrouping] = useState(BY_PEER);
  const [round, setRound] = useState(0);
  const asked = `${period.label} ${grouping.label} ${round}`;
  const { value, error } = useLoad(async (signal) => {
    const today = Math.floor(Date.now() / DAY);
    const since = period.days ? new Date((today + 1 - period.days) * DAY).toISOString() : undefined;
    return { asked, usage: await call('POST /usage', { body: { since, by: grouping.by }, signal }) };
  }, asked);
  const again = () => setRound(round + 1);
  const names = new Map(sales.items.map((sale) => [sale.renter.did, renterOf(sale)]));
  const stale = value?.asked !== asked;

  return (
    <Card
      title="Usage"
      description="What was sold, from the signed records. Days are in UTC."
      flush
      actions={
        <>
          <Choice label="Period" options={PERIODS} value={period} onChange={setPeriod} />
          <Choice label="Rows" options={GROUPINGS} value={grouping} onChange={setGrouping} />
        </>
      }
    >
      {error !== undefined ? (
        <div class="card-body">
          <ErrorState error={error} onRetry={again} />
        </div>
      ) : !value ? (
        <Loading />
      ) : (
        <>
          <div class={stale ? 'stale' : undefined} aria-busy={stale}>
            <Report accounts={value.usage.accounts.filter(({ side }) => side === 'sold')} names={names} />
          </div>
          <div class="card-note spread">
            <span>
              Counted <RelativeTime time={value.usage.until} />.
            </span>
            <Button variant="quiet" busy={stale} onClick={again}>
              Count again
            </Button>
          </div>
        </>
      )}
    </Card>
  );
}

function Report({ accounts, names }: { accounts: Account[]; names: Map<string, string> }) {
  const problems = [...new Set(accounts.flatMap((account) => account.problems.map(problemText)))];
  const rows = accounts
    .flatMap(({ name, did, rows: own }) =>
      own.map((row) => ({ ...row, bidder: name, key: `${did} ${row.period} ${row.peer}` })),
    )
    .sort((a, b) => (b.period ?? '').localeCompare(a.period ?? '') || b.cpuHours - a.cpuHours);
  const total = (figure: keyof Account['total']) =>
    accounts.reduce((sum, account) => sum + account.total[figure], 0);
  const hours = (heading: string, figure: keyof Account['total']): Column<Row> => ({
    heading,
    width: '112px',
    align: 'end',
    wideOnly: figure !== 'cpuHours',
    cell: (row) => amountText(row[figure]),
  });
  const columns: Column<(typeof rows)[number]>[] = [
    {
      heading: 'Peer',
      cell: ({ peer, period, bidder }) => (
        <>
          <span class="truncate" title={peer}>
            {names.get(peer) ?? peer}
          </span>
          <span class="truncate muted small">
            {[period, accounts.length > 1 && bidder].filter(Boolean).join(' · ')}
          </span>
        </>
      ),
    },
    { heading: 'Rentals', width: '64px', align: 'end', cell: ({ rentals }) => rentals },
    { ...hours('Hours', 'hours'), width: '80px' },
    { ...hours('CPU hours', 'cpuHours'), width: '92px' },
    hours('Memory GiB·h', 'memGibHours'),
    hours('Disk GiB·h', 'diskGibHours'),
  ];
  return (
    <>
      {problems.length > 0 && (
        <div class="card-body">
          <Notice tone="warn" title="The figures are incomplete">
            {problems.slice(0, MOST_PROBLEMS).join('\n')}
            {problems.length > MOST_PROBLEMS && '\nFor the rest: tender usage -o json'}
          </Notice>
        </div>
      )}
      {rows.length === 0 ? (
        <p class="no-rows">
          {problems.length > 0 ? 'Nothing could be counted' : 'Nothing was sold'} in this period.
        </p>
      ) : (
        <Table label="Usage" columns={columns} rows={rows} keyOf={({ key }) => key} />
      )}
      {rows.length > 1 && (
        <p class="card-note">
          In all: {count(total('rentals'), 'rental')}, {amountText(total('hours'))} hours,{' '}
          {amountText(total('cpuHours'))} CPU hours.
        </p>
      )}
    </>
  );
}

function problemText({ peer, message }: Account['problems'][number]): string {
  return peer ? `With ${peer}: ${message}` : sentence(message);
}

function amountText(amount: number): string {
  if (amount > 0 && amount < 0.01) return '<0.01';
  return amount.toLocaleString('en', { minimumFractionDigits: 2, maximumFractionDigits: 2 });
}
