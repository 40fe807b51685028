import { isDeepStrictEqual } from 'node:util';
import { atUri } from '../atproto/records.ts';
import { timestamp } from '../host/clock.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import type { ComputerSocialwebInfra } from './generated/index.ts';
import { INDEX_KEY, recordFault } from './infra-record.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import type { Plain } from './shapes.ts';

type Live = Plain<ComputerSocialwebInfra.IndexEntry>;
type Ended = Plain<ComputerSocialwebInfra.IndexEnded>;
type Address = Pick<Live, 'collection' | 'rkey'>;
type Lists = { live: Live[]; recentEnded: Ended[] };

/** An edit of the index, as a pure function, so that it can be made again on a newer one. */
export type IndexChange = (lists: Lists, now: number) => Lists;

const MAX_LIVE = 256;
const MAX_ENDED = 32;
const ATTEMPTS = 10;

/** Lists a record as live. In a full index, those past their deadline make room; else it throws `IndexFull`. */
export function listing(entry: Omit<Live, 'addedAt'>): IndexChange {
  return ({ live, recentEnded }, now) => {
    const known = live.find((each) => isAt(each, entry));
    const listed = { addedAt: timestamp(now), ...known, ...entry };
    if (known) return { live: live.map((each) => (each === known ? listed : each)), recentEnded };
    const kept = live.filter(
      ({ expiresAt }) => live.length < MAX_LIVE || !expiresAt || Date.parse(expiresAt) > now,
    );
    if (kept.length < MAX_LIVE) return { live: [...kept, listed], recentEnded };
    throw new TenderError('IndexFull', `the repo's index lists ${MAX_LIVE} live records, and takes no more`, {
      next: 'Delete an Infra that has a record.',
    });
  };
}

/** Takes a record off the live list. With no `ending` the record is gone, and its key may be another writer's by now. */
export function unlisting(
  address: Address,
  writer: string,
  ending?: Omit<Ended, keyof Address>,
): IndexChange {
  return ({ live, recentEnded }) => ({
    live: live.filter((each) => !isAt(each, address) || (!ending && each.writer !== writer)),
    recentEnded:
      ending && !recentEnded.some((each) => isAt(each, address) && each.endedAt === ending.endedAt)
        ? [{ ...address, ...ending }, ...recentEnded.filter((each) => !isAt(each, address))]
            .toSorted((a, b) => Date.parse(b.endedAt) - Date.parse(a.endedAt))
            .slice(0, MAX_ENDED)
        : recentEnded,
  });
}

/** By compare-and-swap, since the owner's other clients write it too. Throws `InvalidIndex` rather than replace one. */
export async function changeIndex({ did, account, repos, clock }: Party, change: IndexChange): Promise<void> {
  const uri = atUri(did, NSID.infra, INDEX_KEY);
  for (let attempt = 1; ; attempt++) {
    const found = await repos.get(uri);
    const fault = found && recordFault(NSID.infra, found.value);
    if (fault)
      throw new TenderError('InvalidIndex', `${uri} is malformed: ${fault}`, {
        next: 'Mend it, or remove it.',
      });
    const index = (found?.value.index ?? {}) as Partial<Lists>;
    const before = { live: index.live ?? [], recentEnded: index.recentEnded ?? [] };
    const after = change(before, clock.now());
    if (isDeepStrictEqual(after, before)) return;
    const updatedAt = timestamp(clock.now());
    const value = {
      $type: NSID.infra,
      createdAt: updatedAt,
      ...found?.value,
      index: { ...index, ...after, updatedAt },
    };
    try {
      return await account.swap(NSID.infra, INDEX_KEY, value, found?.cid ?? null);
    } catch (error) {
      if (attempt === ATTEMPTS || !hasReason(error, 'InvalidSwap')) throw error;
    }
  }
}

function isAt(a: Address, b: Address): boolean {
  return a.collection === b.collection && a.rkey === b.rkey;
}
