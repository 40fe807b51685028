import type { Challenge } from '../tunnel/identity.ts';

/** Where a party opens its WebSocket. Inside it the ingress is the client, since that is the end that opens streams. */
export const INGRESS_PATH = '/ingress';

/** The requests that an ingress makes of a party. Their paths carry the version. */
export const WHO = '/v1/ingress/who';
/** Has the party's address, and stays open while that holds. Or else it has a refusal. */
export const VERDICT = '/v1/ingress/verdict';
/** Its bytes are one HTTP/1.1 connection. */
export const CARRY = '/v1/ingress/carry';

/** Tells the registrations of one DID apart. */
export const SLOT_PATTERN = /^[\w-]{1,64}$/;

/**
 * The binding keeps a proof from being replayed. The origin keeps one ingress from passing the whole connection on
 * to another, and, as it is no DID, keeps the proof from opening a tunnel.
 */
export function challengeFor(origin: string, binding: string): Challenge {
  return { binding, role: 'client', peer: origin + INGRESS_PATH };
}
