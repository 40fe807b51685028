import { isIPv4 } from 'node:net';
import { fromBase32, toBase32 } from '@atcute/multibase';
import { TenderError } from '../host/errors.ts';
import { sha256 } from '../host/hash.ts';

/**
 * A code is `tender1` and then base32, which a double click selects whole and no shell or chat program alters:
 *
 *     secret (16 bytes), pin (16), port (2), host, checksum (4)
 *
 * The host is 0 and the 4 bytes of an IPv4 address, or 1 and any other host as text.
 */
export interface Code {
  /** The origin of the market's PDS. It is https. */
  url: string;
  /** See `pinOf`. Hex. */
  pin: string;
  /** Hex. */
  secret: string;
}

export const SECRET_BYTES = 16;
const PREFIX = 'tender1';
const AT = { pin: SECRET_BYTES, port: 32, form: 34, host: 35 };
const CHECKSUM_BYTES = 4;

/** Names a market's authorities, given as PEM. */
export function pinOf(caBundle: string): string {
  return sha256(caBundle.replace(/\s/g, '')).toString('hex', 0, AT.port - AT.pin);
}

/** All that a market keeps of a secret. */
export function hashOf(secret: string): string {
  return sha256(secret).toString('hex');
}

export function idOf(hash: string): string {
  return hash.slice(0, 8);
}

export function writeCode({ url, pin, secret }: Code): string {
  const { hostname, port } = new URL(url);
  const number = Number(port || 443);
  const host = isIPv4(hostname) ? [0, ...hostname.split('.').map(Number)] : [1, ...Buffer.from(hostname)];
  const body = Buffer.from([...Buffer.from(secret + pin, 'hex'), number >> 8, number & 0xff, ...host]);
  return PREFIX + toBase32(Buffer.concat([body, checksumOf(body)]));
}

/** Takes a code as people paste it: in any case, broken over lines, quoted, or with the command around it. */
export function readCode(text: string): Code {
  const bare = text.toLowerCase().replace(/[\s\p{Cf}>\\]/gu, '');
  const [, version, digits = ''] = /tender(\d)([a-z\d]*)/.exec(bare) ?? [];
  if (!version) throw invalid('that is not an invitation code', `A code begins with "${PREFIX}".`);
  if (`tender${version}` !== PREFIX)
    throw invalid('the code was made by a newer Tender', 'Upgrade Tender, and try again.');

  const bytes = decode(digits);
  const body = bytes.subarray(0, -CHECKSUM_BYTES);
  const isWhole = body.length > AT.host && checksumOf(body).equals(bytes.subarray(body.length));
  const url = isWhole && originIn(body);
  if (!url) throw invalid('the code is mistyped or incomplete', 'Copy it again, from end to end.');
  return { url, secret: body.toString('hex', 0, AT.pin), pin: body.toString('hex', AT.pin, AT.port) };
}

function originIn(body: Buffer): string | undefined {
  const host = body[AT.form] === 0 ? body.subarray(AT.host).join('.') : body.toString('latin1', AT.host);
  const url = `https://${host}:${body.readUInt16BE(AT.port)}`;
  return /^[\w.:[\]-]+$/.test(host) && URL.canParse(url) ? new URL(url).origin : undefined;
}

function decode(digits: string): Buffer {
  try {
    return Buffer.from(fromBase32(digits));
  } catch {
    return Buffer.alloc(0);
  }
}

function checksumOf(body: Uint8Array): Buffer {
  return sha256(body).subarray(0, CHECKSUM_BYTES);
}

function invalid(message: string, next: string): TenderError {
  return new TenderError('Invalid', message, { next });
}
