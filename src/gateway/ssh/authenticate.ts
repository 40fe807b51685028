import ssh2, { type AuthContext, type Connection, type PublicKeyAuthContext } from 'ssh2';
import { SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import { fingerprintOf } from '../../host/ssh-key.ts';
import type { Login, Shared } from './context.ts';
import { parseUserName } from './user-name.ts';
import { sendBanner } from './wire.ts';
import { explain, lineOf } from './words.ts';

/** A client that takes longer than this to sign has the repo read again, in case the key has left it. */
const STALE_AFTER = SECOND;

interface Outcomes {
  /** Called before the client is told. It may throw, to refuse. */
  admit(login: Login): void;
  hangUp(why: string): void;
}

/** Lets a client in once it has signed with a key that the member whom it names has claimed. */
export function authenticate(client: Connection, shared: Shared, { admit, hangUp }: Outcomes): void {
  const { spec, claims, runtime } = shared;
  let found: ReturnType<typeof lookUp> | undefined;
  let attempts = 0;
  let refusals = 0;
  let hasExplained = false;

  async function lookUp(userName: string) {
    const wish = parseUserName(userName, spec.maxKeepSeconds);
    const gateway = shared.gateway();
    const member = await gateway.members.ofHandle(wish.who);
    const readAt = runtime.clock.now();
    const claimed = await claims.of(gateway, member.did);
    const next = `Add yours at ${gateway.url}, or with: tender keys add`;
    if (claimed.length === 0) throw new TenderError('NoKeys', `${wish.who} has claimed no ssh key`, { next });
    return { userName, wish, gateway, member, claimed, readAt, next };
  }

  async function judge(attempt: AuthContext): Promise<void> {
    const { userName, claimed, readAt, next, ...login } = await (found ??= lookUp(attempt.username));
    if (attempt.username !== userName) throw new TenderError('Invalid', 'the user name has changed');
    const unclaimed = `${login.wish.who} has claimed none of the keys that were offered`;
    if (attempt.method === 'keyboard-interactive') throw new TenderError('UnknownKey', unclaimed, { next });
    if (attempt.method === 'publickey') {
      const fingerprint = fingerprintOf(attempt.key.data);
      // With no signature the client only asks whether the key would do, and accepting logs nobody in.
      if (claimed.includes(fingerprint) && !attempt.signature) return attempt.accept();
      if (claimed.includes(fingerprint) && isSigned(attempt)) {
        const isStale = runtime.clock.now() - readAt > STALE_AFTER;
        if (!isStale || (await claims.of(login.gateway, login.member.did)).includes(fingerprint)) {
          admit({ ...login, fingerprint });
          return attempt.accept();
        }
      }
    }
    // Nobody gets in by keyboard-interactive. ssh tries it once it has run out of keys, which is when to say why.
    refuse(attempt, `${unclaimed}. Name the right one with: ssh -o IdentitiesOnly=yes -i FILE`, [
      'publickey',
      'keyboard-interactive',
    ]);
  }

  function refuse(attempt: AuthContext, why: string, methods: AuthContext['method'][]): void {
    // Every client begins with `none`, to learn the methods.
    const isFree = attempt.method === 'none' && attempts === 1;
    if (!isFree && ++refusals >= spec.maxAuthAttempts) hangUp(`too many attempts: ${why}`);
    else attempt.reject(methods);
  }

  client.on('authentication', (attempt) => {
    attempts++;
    judge(attempt)
      .catch((error: unknown) => {
        const why = explain(error, runtime.log);
        if (!hasExplained) sendBanner(client, `${lineOf(why)}\r\n`);
        hasExplained = true;
        refuse(attempt, why, ['publickey']);
      })
      // ssh2 throws at a reply to a client that has gone.
      .catch(() => client.end());
  });
}

function isSigned({ key: { algo, data }, blob, signature, hashAlgo }: PublicKeyAuthContext): boolean {
  const key = ssh2.utils.parseKey(`${algo} ${data.toString('base64')}`);
  if (key instanceof Error || !blob || !signature) return false;
  // With no hash named, RSA means SHA-1.
  if (key.type === 'ssh-rsa' && !hashAlgo) return false;
  // On a malformed signature `verify` returns an Error, which is truthy.
  return key.verify(blob, signature, hashAlgo) === true;
}
