import type { Api } from '../../client/api.ts';
import { salesOf, setDrained, untilGone } from '../../client/sales.ts';
import { TenderError } from '../../host/errors.ts';
import { formatDuration } from '../../kinds/quantity.ts';
import type { Sale, Stock } from '../../kinds/sales.ts';
import { didYouMean } from '../../manifests/suggest.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { print } from '../output.ts';
import * as parse from '../parse.ts';
import { during } from '../progress.ts';

export const drain = command('drain', 'Stop selling, and leave the running guests as they are', {
  'Sell nothing new': 'tender drain',
  'Stop the daemon once the last guest has gone': 'tender drain --wait && tender down',
})
  .argument('[bidder]', 'default: every Bidder of this home', parse.name)
  .offer(offers.bidders)
  .option('--wait', 'wait until no guest is left')
  .action(action(stopSelling));

export const resume = command('resume', 'Sell again after a drain', { 'Sell again': 'tender resume' })
  .argument('[bidder]', 'default: every Bidder of this home', parse.name)
  .offer(offers.bidders)
  .action(action(sellAgain));

async function stopSelling(api: Api, name: string | undefined, { wait = false }) {
  const bidders = await biddersNamed(api, name);
  await during('withdrawing the offers', () =>
    Promise.all(bidders.map((bidder) => setDrained(api, bidder, true))),
  );
  let left = await guestsOf(api, bidders);
  for (const bidder of bidders) print(`bidder/${bidder.name} sells nothing new until "tender resume"`);
  await during('waiting for the last guest', async (progress) => {
    for (; wait && left[0]; left = await guestsOf(api, bidders)) {
      progress.waiting(describe(left));
      await Promise.all(left.map((sale) => untilGone(api, sale)));
    }
  });
  print(describe(left));
}

async function sellAgain(api: Api, name: string | undefined) {
  for (const bidder of await biddersNamed(api, name)) {
    await during(`resuming bidder/${bidder.name}`, () => setDrained(api, bidder, false));
    const label = `bidder/${bidder.name}`;
    print(
      bidder.state === 'Down'
        ? `${label} will sell once it is up. See: tender why ${label}`
        : `${label} is selling`,
    );
  }
}

async function biddersNamed(api: Api, wanted: string | undefined): Promise<Stock[]> {
  const { bidders } = await salesOf(api);
  const found = bidders.filter(
    ({ namespace, name }) => !wanted || (name === wanted && namespace === api.workspace),
  );
  if (found.length > 0) return found;
  const names = bidders.filter(({ namespace }) => namespace === api.workspace).map(({ name }) => name);
  throw wanted
    ? new TenderError('NotFound', `there is no bidder named "${wanted}"`, {
        next: didYouMean(wanted, names, 'See: tender get bidders'),
      })
    : new TenderError('NotFound', 'this home sells nothing', {
        next: 'To start: tender up --profile bidder',
      });
}

async function guestsOf(api: Api, bidders: Stock[]): Promise<Sale[]> {
  const { items } = await salesOf(api);
  return items.filter((sale) =>
    bidders.some(({ namespace, name }) => sale.namespace === namespace && sale.bidder === name),
  );
}

function describe(left: Sale[]): string {
  if (left.length === 0) return 'No guest is left.';
  const last = Math.max(...left.map(({ expiresAt }) => Date.parse(expiresAt ?? '')));
  const count = left.length === 1 ? '1 guest is' : `${left.length} guests are`;
  return `${count} left, for at most ${formatDuration(last - Date.now())}. See: tender guests`;
}
