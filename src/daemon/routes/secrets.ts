import { type Context, Hono } from 'hono';
import { TenderError } from '../../host/errors.ts';
import { secretRef } from '../../kinds/fields.ts';
import type { SecretSummary } from '../../kinds/local-api.ts';
import { BUNDLE_KEY, isReserved, parseBundle } from '../../kinds/secret-bundle.ts';
import { didYouMean } from '../../manifests/suggest.ts';
import type { Vault } from '../../vault/vault.ts';
import { checkWorkspace } from '../unserved.ts';

/** A user's own secrets. No route gives a value back, and none reaches those that Tender keeps for itself. */
export function secretRoutes(vault: Vault): Hono {
  const secretsOf = (c: Context) => vault.workspace(checkWorkspace(c.req.param('workspace') ?? ''));

  return new Hono()
    .get('/workspaces/:workspace/secrets', async (c) => {
      const secrets = secretsOf(c);
      const places = (await secrets.list()).filter(({ path }) => !isReserved(path));
      const summaries = places.map(async ({ path, key }): Promise<SecretSummary> => ({
        name: path,
        key,
        files: pathsIn(await secrets.get({ path, key })),
      }));
      return c.json({ items: await Promise.all(summaries) });
    })
    .put('/workspaces/:workspace/secrets', async (c) => {
      await secretsOf(c).put(placeOf(c), JSON.stringify(parseBundle(await c.req.text())));
      return c.json({});
    })
    .delete('/workspaces/:workspace/secrets', async (c) => {
      const [secrets, { path }] = [secretsOf(c), placeOf(c)];
      const names = (await secrets.list()).map((place) => place.path).filter((name) => !isReserved(name));
      if (!names.includes(path))
        throw new TenderError('NotFound', `there is no secret named "${path}"`, {
          next: didYouMean(path, names, 'See: tender secret list'),
        });
      await secrets.remove(path);
      return c.json({});
    });
}

function placeOf(c: Context): { path: string; key: string } {
  const { name: path = '', key = BUNDLE_KEY } = c.req.query();
  if (!secretRef.safeParse({ path, key }).success) {
    throw new TenderError('BadRequest', 'that cannot be the name or key of a secret', {
      next: 'Use words joined by "/", such as shop/database.',
    });
  }
  if (isReserved(path))
    throw new TenderError('BadRequest', `${path} is kept for Tender's own secrets`, {
      next: 'Pick another name.',
    });
  return { path, key };
}

function pathsIn(bundle = ''): string[] {
  try {
    return parseBundle(bundle).map(({ path }) => path);
  } catch {
    return [];
  }
}
