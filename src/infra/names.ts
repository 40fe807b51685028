import { shortHash } from '../host/hash.ts';

/** The name of the ComputeContract of an entry. */
export function contractNameOf(kind: string, parent: string, entry: string): string {
  const whole = `${kind === 'EphemeralInfra' ? 'einfra' : 'infra'}-${parent}-${entry}`;
  return whole.length <= 253 ? whole : `${whole.slice(0, 240)}-${shortHash(whole, 12)}`;
}
