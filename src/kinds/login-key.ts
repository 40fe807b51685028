import { TenderError } from '../host/errors.ts';
import { fingerprintOf } from '../host/ssh-key.ts';
import { Reader, sized } from '../host/ssh-wire.ts';
import { sshPublicKey } from './ssh-public-key.ts';

/** The limit of the record that holds it. */
export const MAX_KEY_LINE = 4096;

const TYPES = /^(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp(256|384|521))$/;
const MIN_RSA_BITS = 2048;

export interface LoginKey {
  type: string;
  /** In base64. */
  data: string;
  comment: string;
  fingerprint: string;
}

/** The text of a `.pub` file, if a gateway would take its key. No error quotes the text, which may be a private key. */
export function readLoginKey(text: string): LoginKey {
  const line = text.trim();
  const [issue] = sshPublicKey.safeParse(line).error?.issues ?? [];
  if (issue) {
    const isPrivate = /PRIVATE KEY|^PuTTY-User-Key-File/.test(line);
    throw isPrivate
      ? refusal('this is a private key, and it was not published', 'Give the file whose name ends in .pub.')
      : refusal(issue.code === 'custom' ? issue.message : 'this is too long for an ssh public key');
  }
  const [type = '', data = '', ...comment] = line.split(/[ \t]+/);
  if (!/^(ssh|ecdsa|sk)-/.test(type))
    throw refusal('the key has options in front, which a gateway would not enforce', 'Give the key alone.');
  const another = 'Make another with: ssh-keygen -t ed25519';
  if (!TYPES.test(type)) throw refusal('a gateway takes only plain Ed25519, ECDSA and RSA keys', another);
  const blob = Buffer.from(data, 'base64');
  if (!isAsSshSends(type, blob)) throw refusal('this key is damaged', 'Copy it again from its .pub file.');
  if (type === 'ssh-rsa' && rsaBits(blob) < MIN_RSA_BITS)
    throw refusal(`this RSA key has under ${MIN_RSA_BITS} bits`, another);
  if (type.length + 1 + data.length > MAX_KEY_LINE) throw refusal('this key is too long', another);
  return { type, data, comment: comment.join(' '), fingerprint: fingerprintOf(blob) };
}

/** A login is matched by fingerprint, so a key with anything more in it would be listed and never let anyone in. */
function isAsSshSends(type: string, blob: Buffer): boolean {
  const reader = new Reader(blob);
  try {
    const fields = Array.from({ length: type === 'ssh-ed25519' ? 2 : 3 }, () => reader.sized());
    const hasItsCurve = !type.startsWith('ecdsa') || type === `ecdsa-sha2-${fields[1]}`;
    const isWhole = Buffer.concat(fields.map((field) => sized(field))).equals(blob);
    return isWhole && hasItsCurve && String(fields[0]) === type && fields.every(({ length }) => length > 0);
  } catch {
    return false;
  }
}

function rsaBits(blob: Buffer): number {
  const reader = new Reader(blob);
  const [, , modulus] = [reader.sized(), reader.sized(), reader.sized()];
  return BigInt(`0x${modulus.toString('hex')}`).toString(2).length;
}

const refusal = (message: string, next?: string) => new TenderError('Invalid', message, { next });
