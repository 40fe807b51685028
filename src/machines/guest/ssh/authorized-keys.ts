import { readFile } from 'node:fs/promises';
import ssh2, { type AuthContext } from 'ssh2';
import { AUTHORIZED_KEYS } from '../../plan.ts';

/** A line that starts with options, such as `command=`, matches nothing: we would not enforce them. */
export async function isAuthorized(attempt: AuthContext): Promise<boolean> {
  if (attempt.method !== 'publickey' || attempt.username !== 'root') return false;
  const offered = attempt.key.data.toString('base64');
  const lines = (await readFile(AUTHORIZED_KEYS, 'utf8').catch(() => '')).split('\n');
  const listed = lines
    .map((line) => line.trim().split(/\s+/, 2))
    .find(([type, blob]) => type === attempt.key.algo && blob === offered);
  if (!listed) return false;
  const key = ssh2.utils.parseKey(listed.join(' '));
  if (key instanceof Error) return false;
  // Without a signature the client is only asking whether the key would do, and accepting logs nobody in.
  if (!attempt.signature) return true;
  // On a malformed signature `verify` returns an Error, which is truthy.
  return attempt.blob !== undefined && key.verify(attempt.blob, attempt.signature, attempt.hashAlgo) === true;
}
