import { SECOND } from '../../host/clock.ts';
import { messageOf } from '../../host/errors.ts';
import type { Key } from '../../kinds/kind.ts';
import { Bidder } from '../../kinds/parties.ts';
import type { NodeContext } from '../context.ts';
import type { TenantView } from '../tenant-view.ts';

export const LOOK_INTERVAL = 30 * SECOND;
/** What was found counts for this long. An unbroken run of findings has no longer gap. */
const MEMORY = 4 * LOOK_INTERVAL;

/** What we can tell of our own link to a node's bidder. */
export interface Outlook {
  /** Since when there has always been proof that it works. */
  onlineSince?: number;
  /** Since when some bidder has always been on offer, if only one of our own. */
  offeredSince?: number;
  /** Why there is no proof. */
  doubt?: string;
}

interface Findings extends Outlook {
  at: number;
  ownBidders: Set<string | undefined>;
  /** Since when our Requester has run, and could read the market. */
  readableSince?: number;
}

/**
 * Tells our own outage from a seller's, for one cluster. A bidder on another host that has a link up or a fresh heartbeat
 * proves that we are not cut off. It looks only while it is asked, and keeps no caller waiting for a dead network.
 */
export class Lookout {
  readonly #context: NodeContext;
  readonly #view: TenantView;
  readonly #workspace: string;
  #findings: Findings | undefined;
  #looking: Promise<void> | undefined;

  constructor(context: NodeContext, view: TenantView, { namespace }: Key) {
    this.#context = context;
    this.#view = view;
    this.#workspace = namespace;
  }

  /** What is known now. If that is old it looks again, and then calls `onNews`. */
  outlookFor(bidder: string | undefined, onNews: () => void): Outlook {
    if (!this.#foundWithin(LOOK_INTERVAL)) {
      this.#looking ??= this.#look().finally(() => (this.#looking = undefined));
      void this.#looking.then(onNews);
    }
    const findings = this.#foundWithin(MEMORY);
    if (!findings) return {};
    // No network lies between us and a bidder of our own.
    return bidder && findings.ownBidders.has(bidder)
      ? { ...findings, onlineSince: findings.readableSince }
      : findings;
  }

  #foundWithin(age: number): Findings | undefined {
    const { at = -Infinity } = this.#findings ?? {};
    return Math.abs(this.#context.runtime.clock.now() - at) < age ? this.#findings : undefined;
  }

  async #look(): Promise<void> {
    const { runtime, requesterOf } = this.#context;
    let { ownBidders = new Set<string | undefined>() } = this.#findings ?? {};
    let doubt = 'no bidder on another host is heard from';
    const read = async () => {
      ownBidders = new Set((await runtime.store.list(Bidder)).items.map(({ status }) => status.did));
      return (await requesterOf(this.#workspace)).offers();
    };
    const offers = await read().catch((error: unknown) => {
      doubt = `the market cannot be read (${messageOf(error)})`;
    });
    const alive = offers?.flatMap(({ did, isAlive }) => (isAlive ? did : [])) ?? [];
    const isOnline = [...alive, ...this.#linkedBidders()].some((did) => !ownBidders.has(did));

    const at = runtime.clock.now();
    const { onlineSince = at, offeredSince = at, readableSince = at } = this.#foundWithin(MEMORY) ?? {};
    this.#findings = {
      at,
      ownBidders,
      doubt,
      onlineSince: isOnline ? onlineSince : undefined,
      offeredSince: alive.length > 0 ? offeredSince : undefined,
      readableSince: offers ? readableSince : undefined,
    };
  }

  #linkedBidders(): string[] {
    return [...this.#view.linkedSince.keys()]
      .flatMap((name) => this.#context.rentalsOf({ namespace: this.#workspace, name }))
      .flatMap(({ status }) => status.contract?.winner?.did ?? []);
  }
}
