import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { setImmediate as turn } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { Account, createAccount } from '../../src/atproto/account.ts';
import { Directory } from '../../src/atproto/directory.ts';
import { createPds } from '../../src/atproto/pds/pds.ts';
import { createPlc } from '../../src/atproto/plc/plc.ts';
import { createRelay } from '../../src/atproto/relay/relay.ts';
import { Repos } from '../../src/atproto/repos.ts';
import { systemClock } from '../../src/host/clock.ts';
import { marketRules } from '../../src/market/hosting.ts';
import { guardedHttp } from '../../src/net/http.ts';
import { listen } from '../../src/net/listen.ts';
import { log } from './log.ts';
import { scratch } from './scratch.ts';

/** A client that may dial loopback, closed when the test ends. */
export function loopbackHttp() {
  const http = guardedHttp(['127.0.0.1']);
  onTestFinished(() => http.close());
  return http;
}

/** Serves the site that `create(url)` returns until the test ends. It can be stopped and started again. */
export async function serve(create) {
  let listener;
  let site;
  const service = {
    url: '',
    /** On the same port as before, unless another is given. */
    async start(port = listener.port) {
      listener = await listen({ host: '127.0.0.1', port });
      service.url = listener.url;
      site = await create(listener.url);
      listener.serve(site);
    },
    async stop() {
      await listener.close();
      await site?.close?.();
      site = undefined;
      // Let clients in this process see that their pooled connections have ended.
      await turn();
      await turn();
    },
  };
  onTestFinished(() => service.stop());
  await service.start(0);
  return service;
}

/** A real Plc, Pds and Relay on loopback, which go when the test ends. */
export async function startNetwork({ clock = systemClock, quota } = {}) {
  const dir = scratch();
  const http = loopbackHttp();
  const inviteCode = randomBytes(16).toString('hex');
  const vault = new Map([['invite-code', inviteCode]]);
  const secrets = {
    get: async (name) => vault.get(name),
    put: async (name, value) => void vault.set(name, value),
  };

  const plc = await serve(() => createPlc({ dir: join(dir, 'plc'), clock, log }));
  const plcUrl = plc.url;
  const directory = new Directory({ http, clock, plcUrl });
  const pds = await serve((url) =>
    createPds({
      dir: join(dir, 'pds'),
      url,
      plcUrl,
      http,
      clock,
      log,
      secrets,
      rules: marketRules(clock),
      quota,
    }),
  );
  const relay = await serve(() =>
    createRelay({
      dir: join(dir, 'relay'),
      sources: [pds.url],
      inProcess: [pds.url],
      directory,
      http,
      clock,
      log,
    }),
  );

  let accounts = 0;
  async function newCredentials() {
    const handle = `user${++accounts}.test`;
    const password = randomBytes(24).toString('hex');
    return { did: await createAccount(http, pds.url, { handle, password, inviteCode }), handle, password };
  }

  return {
    http,
    clock,
    directory,
    repos: new Repos({ http, directory }),
    plcUrl,
    pdsUrl: pds.url,
    relayUrl: relay.url,
    newAccount: async () =>
      new Account({ http, clock, pdsUrl: pds.url, credentials: await newCredentials() }),
    newCredentials,
    inviteCode,
    dir,
    vault,
    plc,
    pds,
    relay,
  };
}
