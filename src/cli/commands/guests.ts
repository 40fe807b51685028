import type { Api } from '../../client/api.ts';
import { salesOf } from '../../client/sales.ts';
import { formatDuration, formatSize, GiB } from '../../kinds/quantity.ts';
import type { Sale, Stock } from '../../kinds/sales.ts';
import { action, command } from '../command.ts';
import { columns, type Format, formatOption, note, print, printData } from '../output.ts';
import { during } from '../progress.ts';

/** A renter chooses the role, and one long cell would widen every row. */
const LONGEST_ROLE = 24;

export const guests = command('guests', 'Show who runs what on this host, and how much is left to sell', {
  'Look it over': 'tender guests',
  "List one renter's guests": `tender guests -o json | jq -r '.items[] | select(.renter.did == "did:plc:abc123") | .name'`,
})
  .addOption(formatOption())
  .action(action(show));

async function show(api: Api, { output }: { output?: Format }) {
  const sales = await during('looking up the renters', () => salesOf(api, { names: true }));
  if (output) return printData(sales, output);
  const { bidders, items } = sales;
  if (bidders.length === 0) return note('This home sells nothing. To start: tender up --profile bidder');
  const several = bidders.length > 1;
  const headings = [
    'GUEST',
    'RENTER',
    'ROLE',
    'PHASE',
    'SIZE',
    'BACKEND',
    'AGE',
    'EXPIRES',
    ...(several ? ['BIDDER'] : []),
  ];
  const rows = items.map((sale) => [...rowOf(sale), ...(several ? [sale.bidder] : [])]);
  print(
    ...(items.length > 0 ? columns([headings, ...rows]) : ['No guest is running.']),
    '',
    ...columns([['BIDDER', 'STATE', 'GUESTS', 'CPUS', 'MEM', 'DISK'], ...bidders.map(stockRow)]),
  );
}

function rowOf({
  name,
  renter,
  role = '-',
  phase,
  cpus,
  mem,
  disk,
  backend = '-',
  createdAt,
  expiresAt,
}: Sale): string[] {
  return [
    name,
    renter.own ? 'you' : (renter.invitedAs ?? renter.handle ?? renter.did),
    role.slice(0, LONGEST_ROLE),
    phase,
    `${cpus}cpu/${formatSize(mem)}/${formatSize(disk)}`,
    backend,
    formatDuration(Date.now() - Date.parse(createdAt)),
    expiresAt ? formatDuration(Date.parse(expiresAt) - Date.now()) : '-',
  ];
}

function stockRow({ name, state, used, free }: Stock): string[] {
  const cells = (['guests', 'cpus', 'mem', 'disk'] as const).map((part) => {
    const shown = (amount: number) =>
      part === 'mem' || part === 'disk' ? `${Number((amount / GiB).toFixed(1))}G` : `${amount}`;
    const left = free[part];
    return left === undefined ? shown(used[part]) : `${shown(used[part])} used, ${shown(left)} free`;
  });
  return [name, state, ...cells];
}
