import { Hono } from 'hono';
import { readBody } from '../../apiserver/body.ts';
import type { Account } from '../../atproto/account.ts';
import { askingPds, identify } from '../../atproto/identify.ts';
import { generateSecret } from '../../atproto/keys.ts';
import { Credential } from '../../atproto/session/credential.ts';
import { revoke } from '../../atproto/session/session.ts';
import type { Clock } from '../../host/clock.ts';
import { messageOf, TenderError } from '../../host/errors.ts';
import { shortHash } from '../../host/hash.ts';
import * as z from '../../host/zod.ts';
import { did as didField } from '../../kinds/fields.ts';
import type { LoginOutlook, Logout, Whoami } from '../../kinds/login.ts';
import { type Membership, membership as membershipSchema } from '../../kinds/membership.ts';
import { DEFAULT_WORKSPACE } from '../../kinds/names.ts';
import { marketSettings } from '../../kinds/settings.ts';
import type { Vault } from '../../vault/vault.ts';
import { openNetwork, openParty } from '../accounts.ts';
import type { Components } from '../components.ts';
import type { Markets } from '../markets.ts';
import { requesterIn } from '../unserved.ts';

const Login = z.strictObject({
  membership: membershipSchema.omit({ accountPath: true }),
  credential: Credential,
  settings: marketSettings,
});

interface Parts {
  clock: Clock;
  vault: Vault;
  components: Components;
  market: Markets;
}

/** What `tender login`, `logout` and `whoami` call. The command signs in, and no route gives a credential back. */
export function loginRoutes({ clock, vault, components, market }: Parts): Hono {
  const secrets = vault.workspace(DEFAULT_WORKSPACE);
  const isGenerated = async (path: string) => Boolean(await secrets.get({ path, key: 'password' }));

  function pathOf(did: string): string {
    const known = market.current().membership;
    return known?.did === did ? known.accountPath : `accounts/login-${shortHash(did, 16)}`;
  }

  async function acting<T>(membership: Membership, work: (account: Account) => Promise<T>): Promise<T> {
    const network = openNetwork(clock, membership, membership);
    try {
      return await work(
        (await openParty(network, secrets, membership.accountPath, components.logins)).account,
      );
    } finally {
      network.http.close();
    }
  }

  /** Stores a credential, or none, and then revokes the one that it replaces. */
  function replace(membership: Membership, credential?: Credential): Promise<Logout> {
    const { did } = membership;
    return acting(membership, async ({ session, route }) => {
      const before = await session.replace(credential);
      // A request that the command repeats brings the same one again.
      const isSpare = before && before.tokens?.refresh !== credential?.tokens?.refresh;
      const unrevoked = isSpare
        ? await revoke(route, did, before).then(() => undefined, messageOf)
        : undefined;
      return { did, method: methodOf(before), unrevoked };
    });
  }

  async function whoami(): Promise<Whoami> {
    const { membership } = market.current();
    if (!membership) {
      const { account, directory, http } = (await requesterIn(DEFAULT_WORKSPACE, components, market)).party;
      const named = identify(directory, askingPds(http, account.route.pdsUrl), account.did);
      const handle = (await named.catch(() => undefined))?.handle;
      return { ...(await examine(account)), handle, market: 'local', method: 'generated' };
    }
    const found = await acting(membership, examine);
    const method = (await isGenerated(membership.accountPath)) ? 'generated' : found.method;
    return { ...found, handle: membership.handle, method };
  }

  return new Hono()
    .get('/account', async (c) => c.json(await whoami()))
    .get('/login', (c) => c.json({ membership: market.joined() } satisfies LoginOutlook))
    .post('/login/check', async (c) => {
      const { did } = await readBody(c, z.strictObject({ did: didField }));
      if (did !== market.current().membership?.did) await market.expectFree();
      return c.json({ isNew: !(await secrets.get({ path: pathOf(did), key: 'did' })) });
    })
    .put('/login', async (c) => {
      const { credential, settings, ...given } = await readBody(c, Login);
      const [former, path] = [market.joined(), pathOf(given.membership.did)];
      const membership = { ...given.membership, accountPath: path };
      const isReturn = membership.did === market.current().membership?.did;
      // The key outlasts every sign-in, since records that it has signed are still being checked.
      await secrets.ensure({ path, key: 'signing-key' }, () => generateSecret('prime256v1'));
      await secrets.put({ path, key: 'did' }, membership.did);
      await replace(membership, credential);
      await market.enter(membership, settings).catch(async (error: unknown) => {
        if (!isReturn && market.current().membership?.did !== membership.did) await replace(membership);
        throw error;
      });
      if (former && former.did !== membership.did && !(await isGenerated(former.accountPath)))
        await replace(former);
      return c.json({});
    })
    .delete('/login', async (c) => {
      const membership = market.joined();
      if (!membership || (await isGenerated(membership.accountPath))) {
        throw new TenderError('NotSignedIn', 'this home has no account from "tender login"', {
          next: 'Tender made the one that it has, and keeps it. To leave an outside market: tender up --profile local',
        });
      }
      // First, as a bidder needs its sign-in to withdraw its offering.
      if (!c.req.query('force') && market.current().membership?.did === membership.did)
        await market.arrange({ profile: ['local'] });
      return c.json(await replace(membership));
    });
}

async function examine(account: Account): Promise<Whoami> {
  const failure = await account.check().then(
    () => undefined,
    (error: unknown) => (error instanceof TenderError ? error : Promise.reject(error)),
  );
  const { credential } = account.session;
  return {
    did: account.did,
    pds: account.route.pdsUrl,
    market: 'outside',
    method: methodOf(credential),
    scope: credential?.method === 'oauth' ? credential.scope : undefined,
    works: !failure,
    reason: failure?.reason,
    message: failure?.message,
    next: failure?.next,
  };
}

function methodOf(credential: Credential | undefined): Whoami['method'] {
  return !credential ? 'none' : credential.method === 'oauth' ? 'oauth' : 'app-password';
}
