import type { Api } from '../../client/api.ts';
import { evict as endGuest, salesOf } from '../../client/sales.ts';
import { TenderError } from '../../host/errors.ts';
import type { Sale, Sales } from '../../kinds/sales.ts';
import { didYouMean } from '../../manifests/suggest.ts';
import { commandIn } from '../advice.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { note, print } from '../output.ts';
import { during } from '../progress.ts';

export const evict = command('evict', 'End guests that this host has sold, and wait until they are gone', {
  'End one, by its name in "tender guests" or the start of that': 'tender evict bid-4f2a9c',
  "End all of one renter's, by its name or DID": 'tender evict did:plc:abc123',
})
  .argument('<guest...>', 'each a guest, or a renter')
  .offer(offers.guests)
  .action(action(evictNamed));

/** So that a slip of the hand ends nobody's machine. */
const SHORTEST_PREFIX = 4;

async function evictNamed(api: Api, names: string[]) {
  const sales = await salesOf(api, { names: !names.every((name) => /^(bid-|did:)/.test(name)) });
  // All are looked up first, so that one wrong name ends nothing.
  await evictAll(api, { ...sales, items: [...new Set(names.flatMap((name) => named(sales.items, name)))] });
}

function named(items: Sale[], text: string): Sale[] {
  const rented = items.filter(({ renter }) => [renter.did, renter.handle, renter.invitedAs].includes(text));
  if (new Set(rented.map(({ renter }) => renter.did)).size > 1)
    throw new TenderError('Conflict', `several renters are named "${text}"`, {
      next: 'Give a DID. See: tender guests -o yaml',
    });
  if (rented.length > 0) return rented;
  const start = text.replace(/^bid-/, '');
  const matches = items.filter(({ name }) => name.startsWith(`bid-${start}`));
  if (matches.length === 1 && start.length >= SHORTEST_PREFIX) return matches;
  const fault =
    matches.length > 0
      ? `"${text}" is too short to name one guest`
      : `no guest or renter here is named "${text}"`;
  const known = items.flatMap(({ name, renter }) =>
    [name, renter.handle ?? [], renter.invitedAs ?? []].flat(),
  );
  const next = didYouMean(text, matches.length > 0 ? [] : known, 'See: tender guests');
  throw new TenderError('NotFound', fault, { next });
}

export async function evictAll(api: Api, { bidders, items }: Sales): Promise<void> {
  const down = bidders.find(
    ({ namespace, name, state }) =>
      state === 'Down' && items.some((sale) => sale.namespace === namespace && sale.bidder === name),
  );
  if (down) {
    throw new TenderError('NotReady', `the bidder "${down.name}" is down, and so can end no guest`, {
      next: `See: ${commandIn(down.namespace, `why bidder/${down.name}`)}`,
    });
  }
  const endings = items.map(async (sale) => {
    const published = await endGuest(api, sale);
    print(`evicted ${sale.name}`);
    if (!published)
      note(
        `warning: the end of ${sale.name} is not published yet. The daemon keeps trying. See: tender get statesyncs`,
      );
  });
  await during('ending the guests', () => Promise.all(endings));
}
