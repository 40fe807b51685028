import { fingerprintOf } from '../host/ssh-key.ts';

export interface HostKey {
  type: string;
  /** The key in ssh wire format, as base64. */
  publicKey: string;
  fingerprint: string;
}

const MAX_KEYS = 8;

/** From a line such as `ssh-ed25519 AAAA… comment`. */
export function hostKeyOf(line: string): HostKey {
  const [type = '', publicKey = ''] = line.trim().split(/\s+/);
  return { type, publicKey, fingerprint: fingerprintOf(Buffer.from(publicKey, 'base64')) };
}

/** What is wrong with a guest's keys, if anything. Keys that pass are safe to write into a known_hosts file. */
export function hostKeysFault(keys: readonly HostKey[]): string | undefined {
  const types = new Set(keys.map(({ type }) => type));
  if (keys.length > MAX_KEYS) return `has over ${MAX_KEYS} keys`;
  if (types.size < keys.length) return 'has two keys of one type';
  if (!types.has('ssh-ed25519')) return 'has no ssh-ed25519 key';
  if (!keys.every(isWellFormed)) return 'has a malformed key';
  if (keys.some((key) => key.fingerprint !== fingerprintOf(Buffer.from(key.publicKey, 'base64'))))
    return 'has a wrong fingerprint';
  return undefined;
}

/** A key's blob opens with the name of its type, after four bytes of length. */
function isWellFormed({ type, publicKey }: HostKey): boolean {
  if (!/^[\w@.-]{1,64}$/.test(type) || !/^[A-Za-z0-9+/]+={0,2}$/.test(publicKey)) return false;
  const blob = Buffer.from(publicKey, 'base64');
  return blob.length > 4 && blob.toString('latin1', 4, 4 + blob.readUInt32BE(0)) === type;
}
