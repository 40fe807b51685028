import { createHash } from 'node:crypto';

export function sha256(data: string | Uint8Array): Buffer {
  return createHash('sha256').update(data).digest();
}

/** The first `digits` hex digits of SHA-256, from which derived names are made. */
export function shortHash(text: string, digits: number): string {
  return sha256(text).toString('hex').slice(0, digits);
}
