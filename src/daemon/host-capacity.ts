import { statfsSync } from 'node:fs';
import { availableParallelism, totalmem } from 'node:os';
import { freeDisk } from '../host/files.ts';
import type { Bidder } from '../kinds/parties.ts';
import { GiB } from '../kinds/quantity.ts';

/** A rental with no sizes given. */
const DEFAULT_RENTAL = { cpus: 1, mem: 1, disk: 10 };
const USUAL_OVERCOMMIT = { cpus: 8, mem: 2, disk: 4 };
const RENTALS_THAT_FIT = 12;

/** All of this host, sold often enough over that a dozen default rentals fit however small it is. Guests mostly idle. */
export function hostCapacity(dir: string): Pick<Bidder['spec'], 'capacity' | 'overcommit'> {
  const { blocks, bsize } = statfsSync(dir);
  const has = { cpus: availableParallelism(), mem: totalmem() / GiB, disk: (blocks * bsize) / GiB };
  const amount = (part: keyof typeof has) => Math.max(DEFAULT_RENTAL[part], Math.floor(has[part]));
  const ratio = (part: keyof typeof has) =>
    Math.max(USUAL_OVERCOMMIT[part], Math.ceil((RENTALS_THAT_FIT * DEFAULT_RENTAL[part]) / amount(part)));
  return {
    capacity: { cpus: amount('cpus'), mem: `${amount('mem')}G`, disk: `${amount('disk')}G` },
    overcommit: { cpus: ratio('cpus'), mem: ratio('mem'), disk: ratio('disk') },
  };
}

/** What this host can sell to others once over, with memory left for itself. At least one default rental fits. */
export function spareCapacity(dir: string): Bidder['spec']['capacity'] {
  const gibibytes = (bytes: number, least: number) => `${Math.max(least, Math.floor(bytes / GiB))}G`;
  return {
    cpus: availableParallelism(),
    mem: gibibytes(totalmem() * 0.75, DEFAULT_RENTAL.mem),
    disk: gibibytes(freeDisk(dir), DEFAULT_RENTAL.disk),
  };
}
