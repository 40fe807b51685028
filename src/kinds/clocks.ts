// How other hosts' clocks compare with ours, shared by the daemon and the command.

import { formatDuration } from './quantity.ts';

/** In milliseconds. A service token is refused from 30 s on. */
const NOTABLE = 20_000;

/** Of peers, at one time. */
export const MAX_COMPARED = 32;

export const TO_SET_CLOCK = 'On the host whose clock is wrong, run: sudo timedatectl set-ntp true';

export interface Reading {
  role: 'pds' | 'plc' | 'relay' | 'ingress' | 'stream' | 'peer';
  /** A server's URL, or a peer's DID. */
  name: string;
  /** How far its clock is ahead of ours, in milliseconds. Negative if it is behind. */
  skewMs?: number;
  /** Why a server could not be reached. */
  error?: string;
}

/** Such as "7m behind ours". Undefined for a difference that does no harm. */
export function describeSkew(skewMs = 0): string | undefined {
  if (Math.abs(skewMs) < NOTABLE) return undefined;
  return `${formatDuration(Math.abs(skewMs))} ${skewMs > 0 ? 'ahead of' : 'behind'} ours`;
}
