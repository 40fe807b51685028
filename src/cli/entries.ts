import type { EntryStatus } from '../kinds/infra.ts';

/** One line about an entry of an Infra. */
export function describeEntry({ name, phase, reason, message, next, drift }: EntryStatus): string {
  const state = `${name} is ${phase}${message && (phase !== 'Deployed' || reason === 'BidderDark') ? `: ${message}` : ''}`;
  return [state, next, drift && describeDrift(drift)].filter(Boolean).join('. ');
}

export function describeDrift(fields: string[]): string {
  return `The change to ${fields.join(', ')} waits for its next rental.`;
}
