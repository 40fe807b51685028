import type { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { hasFailed, isOver, wantsRelease } from '../../src/kinds/contract-phase.ts';
import { bytesOf, formatDuration, formatSize } from '../../src/kinds/quantity.ts';

/** Its phase, but a machine that was lost has Failed, and a release shows from when it is asked for. */
export function phaseOf(contract: ComputeContract): ComputeContract['status']['phase'] {
  if (hasFailed(contract)) return 'Failed';
  return wantsRelease(contract) && !isOver(contract) ? 'Releasing' : contract.status.phase;
}

export function shownPhaseOf(contract: ComputeContract): string {
  const phase = phaseOf(contract);
  return phase === 'Held' && contract.status.dark ? 'Dark' : phase;
}

export const sizeText = (size: string | number): string => formatSize(bytesOf(size)).replace(/\D$/, ' $&iB');

/** As exact as is useful: `84 ms`, `2.4 s`, `5m`. */
export function spanText(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s` : formatDuration(ms);
}
