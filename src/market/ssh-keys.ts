// The ssh keys that an account claims. The record is Tangled's, so a key that is there already needs no adding.

import { newTid, parseAtUri } from '../atproto/records.ts';
import { XrpcError } from '../atproto/xrpc.ts';
import { timestamp } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import type { ClaimedKey } from '../kinds/console.ts';
import { MAX_KEY_LINE, readLoginKey } from '../kinds/login-key.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';

const MAX_KEYS = 100;
const MAX_NAME = 100;

const Claim = z.object({
  key: z.string().max(MAX_KEY_LINE),
  name: z.string().optional().catch(undefined),
  createdAt: z.string().catch(''),
});

type Owner = Pick<Party, 'did' | 'repos' | 'account' | 'clock'>;

/** Read from the repo each time. A record whose key could not log in is left out. */
export async function listSshKeys({ did, repos }: Pick<Party, 'did' | 'repos'>): Promise<ClaimedKey[]> {
  return (await repos.list(did, NSID.sshKey)).flatMap(({ uri, value }) => {
    try {
      const { key, name, createdAt } = Claim.parse(value);
      const { type, fingerprint } = readLoginKey(key);
      return { id: parseAtUri(uri).rkey, name: name?.slice(0, MAX_NAME), type, fingerprint, createdAt };
    } catch {
      return [];
    }
  });
}

/** Publishes the key in `text`, named by its comment unless `name` is given. A key that is there is returned as it is. */
export async function addSshKey(owner: Owner, text: string, name?: string): Promise<ClaimedKey> {
  const { type, data, comment, fingerprint } = readLoginKey(text);
  if (name && name.length > MAX_NAME)
    throw new TenderError('Invalid', `a key's name has at most ${MAX_NAME} characters`);
  const claimed = await listSshKeys(owner);
  const earlier = claimed.find((key) => key.fingerprint === fingerprint);
  if (earlier) return earlier;
  if (claimed.length >= MAX_KEYS)
    throw new TenderError('Conflict', `this account has ${MAX_KEYS} keys`, { next: 'Remove one first.' });
  const id = newTid(owner.clock);
  const fields = {
    name: name || comment.slice(0, MAX_NAME).replace(/\p{Cs}/gu, '') || type,
    createdAt: timestamp(owner.clock.now()),
  };
  await owner.account
    .put(NSID.sshKey, id, { $type: NSID.sshKey, key: `${type} ${data}`, ...fields })
    .catch(explainScope);
  return { id, type, fingerprint, ...fields };
}

/** Removes every record of the key with this id, fingerprint or name. */
export async function removeSshKey(owner: Owner, which: string): Promise<ClaimedKey> {
  const claimed = await listSshKeys(owner);
  const exact = claimed.filter(({ id, fingerprint }) => which === id || which === fingerprint);
  const [key, ...others] = exact.length > 0 ? exact : claimed.filter(({ name }) => name === which);
  const next = 'Give a fingerprint from: tender keys list';
  // `which` is not quoted, since it may be anything that was pasted.
  if (!key) throw new TenderError('NotFound', 'this account has no such key', { next });
  if (others.some(({ fingerprint }) => fingerprint !== key.fingerprint))
    throw new TenderError('Conflict', 'several keys have that name', { next });
  for (const { id } of claimed.filter(({ fingerprint }) => fingerprint === key.fingerprint))
    await owner.account.remove(NSID.sshKey, id).catch(explainScope);
  return key;
}

function explainScope(cause: unknown): never {
  if (!(cause instanceof XrpcError) || !/scope/i.test(cause.reason)) throw cause;
  throw new TenderError('Forbidden', 'this sign-in was not given leave to change ssh keys', {
    next: 'Sign in again, which asks for it.',
    cause,
  });
}
