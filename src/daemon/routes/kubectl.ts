import { existsSync } from 'node:fs';
import { Hono } from 'hono';
import { readBody } from '../../apiserver/body.ts';
import type { Runtime } from '../../control/runtime.ts';
import { delay, SECOND } from '../../host/clock.ts';
import { messageOf, TenderError } from '../../host/errors.ts';
import type { Home } from '../../host/home.ts';
import * as z from '../../host/zod.ts';
import { seconds } from '../../kinds/fields.ts';
import { MAX_KUBECONFIG_SECONDS } from '../../kinds/local-api.ts';
import { DEFAULT_WORKSPACE } from '../../kinds/names.ts';
import { SqliteStore } from '../../store/sqlite-store.ts';
import type { Vault } from '../../vault/vault.ts';
import type { KubectlServer } from '../kubectl-server.ts';

const wish = z.strictObject({ ttlSeconds: seconds.max(MAX_KUBECONFIG_SECONDS) });

/** `tender kubeconfig`. Until its first use in a home, nothing that serves kubectl is even loaded. */
export function kubectlRoutes({ store, ...rest }: Runtime, vault: Vault, home: Home) {
  const file = home.path('kubectl.json');
  let server: KubectlServer | undefined;

  async function load(): Promise<KubectlServer> {
    if (!(store instanceof SqliteStore)) {
      throw new TenderError('Unsupported', "this home's objects are in Kubernetes", {
        next: "Use kubectl with that API server's own kubeconfig.",
      });
    }
    const { KubectlServer } = await import('../kubectl-server.ts');
    if (server) return server;
    server = new KubectlServer({ store, ...rest }, vault.workspace(DEFAULT_WORKSPACE), file);
    // A vault that is sealed must not hold up the daemon's start.
    await Promise.race([server.start(), delay(rest.clock, 2 * SECOND)]);
    return server;
  }

  const app = new Hono()
    .get('/kubeconfigs', async (c) => c.json({ items: existsSync(file) ? (await load()).grants.list() : [] }))
    .post('/kubeconfigs', async (c) => {
      const { ttlSeconds } = await readBody(c, wish);
      return c.json(await (await load()).issue(ttlSeconds));
    })
    .delete('/kubeconfigs/:id', async (c) => {
      (await load()).grants.revoke(c.req.param('id'));
      return c.json({});
    });

  return {
    app,
    /** kubectl cannot start a daemon, so one that has given out a kubeconfig has to stay. */
    isWanted: () => Boolean(server?.grants.list().length),
    async start() {
      if (!existsSync(file)) return;
      await load().catch((error: unknown) =>
        rest.log.warn({ error: messageOf(error) }, 'kubectl is not served'),
      );
    },
    stop: () => server?.stop(),
  };
}
