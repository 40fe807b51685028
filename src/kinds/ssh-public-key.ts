import { Reader } from '../host/ssh-wire.ts';
import * as z from '../host/zod.ts';

const KEY = /(?:^|\s)((?:ssh|ecdsa|sk)-[\w@.-]+)[ \t]+(\S+)/;
const PLACEHOLDER = 'this is a placeholder, not a key';
const INSTEAD = 'paste the one line of a public key file, such as ~/.ssh/id_ed25519.pub';

/** A line of `authorized_keys`. A mistyped one would otherwise show only as a refused login. */
export const sshPublicKey = z
  .string()
  .max(16_384)
  .check(({ value, issues }) => {
    const fault = faultOf(value.replace(/\n$/, ''));
    if (fault) issues.push({ code: 'custom', input: value, message: `${fault}: ${INSTEAD}` });
  });

export function isPlaceholder(line: string): boolean {
  return faultOf(line) === PLACEHOLDER;
}

/** Never quotes the text, which may be a private key. */
function faultOf(line: string): string | undefined {
  if (line.includes('PRIVATE KEY')) return 'this is a private key, and it would be published';
  if (/[\r\n]/.test(line)) return 'this has several lines';
  const [, type, data = ''] = KEY.exec(line) ?? [];
  if (type && isKey(type, data)) return undefined;
  if (line.includes('REPLACE')) return PLACEHOLDER;
  return type ? 'this key is damaged or cut short' : 'this is not an ssh public key';
}

function isKey(type: string, data: string): boolean {
  if (!/^[A-Za-z0-9+/]+={0,2}$/.test(data)) return false;
  const reader = new Reader(Buffer.from(data, 'base64'));
  try {
    if (reader.sized().toString() !== type) return false;
    // An Ed25519 key has one field after its type, and every other has at least two.
    return type === 'ssh-ed25519'
      ? reader.sized().length === 32
      : reader.sized().length > 0 && reader.sized().length > 0;
  } catch {
    return false;
  }
}
