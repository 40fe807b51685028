// Clients check bundles too, so nothing here may load zod.
import { TenderError } from '../host/errors.ts';

/** A file for a guest. */
export interface SecretFile {
  path: string;
  value: string;
  /** Of `value`, for a file that is not text. */
  encoding?: 'base64';
  /** In octal. Whatever it allows beyond 0600 is dropped. */
  mode?: string;
}

export const BUNDLE_KEY = 'bundle';
/** Of a bundle as JSON. */
export const MAX_BUNDLE_BYTES = 2 ** 20;
const MAX_FILES = 256;
const BASE64 = /^[a-z\d+/]*={0,2}$/i;

/** Where a bundle is kept that ends with its contract. */
export const RENTAL_BUNDLES = 'rentals/';

const OWN_PATHS =
  /^((accounts|clusters|guestcontrolplanes|guests|pds|rentals|requester)(\/|$)|(contracts\/[^/]+\/bundle|kubectl\/authority|ssh-server\/host-key|gateway\/([^/]+\/oauth-key|sessions\/[0-9a-f]{48})|network\/(authority|tls)|(network|market)\/own-tls)$)/;

/** Whether Tender keeps this path of the vault for itself. */
export function isReserved(path: string): boolean {
  return OWN_PATHS.test(path);
}

/** Throws `Invalid`, with a message that never quotes a value. */
export function parseBundle(text: string): SecretFile[] {
  if (Buffer.byteLength(text) > MAX_BUNDLE_BYTES) throw tooLarge('come to over 1 MiB as JSON');
  const entries = parseArray(text);
  if (entries.length > MAX_FILES) throw tooLarge(`are over ${MAX_FILES} files`);
  const files = entries.map(readEntry);
  const twice = files.find(({ path }, index) => files.findIndex((file) => file.path === path) < index);
  if (twice) throw invalid(`name ${twice.path} twice`, 'Give each path once.');
  return files;
}

/** A bundle of these contents, by their paths in the guest. Throws as `parseBundle` does. */
export function bundleOf(contents: Iterable<[path: string, content: string | Uint8Array]>): SecretFile[] {
  const files = Array.from(contents, ([path, content]) => {
    if (!(content instanceof Uint8Array)) return { path, value: content };
    const bytes = Buffer.from(content);
    const isText = !bytes.includes(0) && bytes.equals(Buffer.from(bytes.toString()));
    return isText
      ? { path, value: bytes.toString() }
      : { path, value: bytes.toString('base64'), encoding: 'base64' };
  });
  return parseBundle(JSON.stringify(files));
}

function parseArray(text: string): unknown[] {
  try {
    const parsed: unknown = JSON.parse(text);
    if (Array.isArray(parsed)) return parsed;
  } catch {
    // The parser's own message quotes the text.
  }
  throw invalid('are not a JSON array');
}

function readEntry(entry: unknown, index: number): SecretFile {
  const { path, value, encoding, mode = '0600', ...rest } = Object(entry) as Record<string, unknown>;
  const wrong = (problem: string, next?: string) =>
    invalid(`are malformed: file ${index + 1} ${problem}`, next);
  if (typeof path !== 'string' || !isFilePath(path))
    throw wrong('has no absolute path', 'Give each file a path in the guest, such as /root/token.');
  if (typeof value !== 'string') throw wrong('has no text as its value');
  if (typeof mode !== 'string' || !/^0?[0-7]{3}$/.test(mode))
    throw wrong('has a mode that is not octal text');
  if (encoding !== undefined && (encoding !== 'base64' || !BASE64.test(value.replace(/\s/g, ''))))
    throw wrong('has an encoding, but is not base64');
  if (Object.keys(rest).length > 0) throw wrong('has fields other than path, value, encoding and mode');
  return { path, value, encoding, mode: (parseInt(mode, 8) & 0o600).toString(8).padStart(4, '0') };
}

function isFilePath(path: string): boolean {
  const [root, ...names] = path.split('/');
  const isName = (name: string) => /^\P{Cc}{1,255}$/u.test(name) && name !== '.' && name !== '..';
  return root === '' && path.length < 4096 && names.length > 0 && names.every(isName);
}

function tooLarge(problem: string): TenderError {
  return invalid(problem, 'Send what is large over ssh, with: tender cp');
}

function invalid(
  problem: string,
  next = 'Write them as [{"path": "/root/token", "value": "...", "mode": "0600"}].',
): TenderError {
  return new TenderError('Invalid', `the secrets ${problem}`, { next });
}
