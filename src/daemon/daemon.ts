import { rmSync } from 'node:fs';
import { createApiServer } from '../apiserver/apiserver.ts';
import { Nodes } from '../clusters/nodes.ts';
import { ControlPlanes } from '../clusters/plane/control-planes.ts';
import { tidyImages } from '../clusters/plane/images.ts';
import { planesIn } from '../clusters/plane/plane-host.ts';
import { expireEvents } from '../control/event-expiry.ts';
import type { Premises } from '../gateway/context.ts';
import { SECOND, systemClock as clock, timestamp } from '../host/clock.ts';
import type { Home } from '../host/home.ts';
import { boundLog } from '../host/log-bounds.ts';
import { packageVersion } from '../host/package.ts';
import { STOP_SIGNALS } from '../host/signals.ts';
import { shortSocketPath } from '../host/socket-path.ts';
import { Infras } from '../infra/infras.ts';
import { KINDS } from '../kinds/all.ts';
import { isStopped } from '../kinds/cluster-phase.ts';
import { readSettings } from '../kinds/config-file.ts';
import { isAbandoned, isFinished, needsDaemon } from '../kinds/contract-phase.ts';
import { LOCAL_API } from '../kinds/local-api.ts';
import type { StoreChoice } from '../kinds/store-choice.ts';
import type { VaultWish } from '../kinds/vault-choice.ts';
import { loadAgent } from '../machines/agent.ts';
import { currentSite, listen, type Site, unavailable } from '../net/listen.ts';
import type { RequesterInstance } from '../requester/requester.ts';
import { openBackends } from './backends.ts';
import { superviseComponents } from './components.ts';
import { keepDiskReserve } from './disk-reserve.ts';
import { Lifetime } from './lifetime.ts';
import { openLog } from './log.ts';
import { Markets } from './markets.ts';
import { tidyWhenQuiet } from './memory.ts';
import { addChecks } from './monitor/checks.ts';
import { Monitor } from './monitor/monitor.ts';
import { openStore } from './open-store.ts';
import { openVault, takeCredentials } from './open-vault.ts';
import { onlyReplica } from './replicas/replica.ts';
import { sharedReplica } from './replicas/shared-replica.ts';
import { addressRoutes } from './routes/addresses.ts';
import { associationRoutes } from './routes/associations.ts';
import { backendRoutes } from './routes/backends.ts';
import { clockRoutes } from './routes/clocks.ts';
import { clusterRoutes } from './routes/clusters.ts';
import { consoleRoutes } from './routes/console.ts';
import { daemonRoutes } from './routes/daemon.ts';
import { invitationRoutes } from './routes/invitations.ts';
import { keyRoutes } from './routes/keys.ts';
import { kubectlRoutes } from './routes/kubectl.ts';
import { loginRoutes } from './routes/login.ts';
import { memberRoutes } from './routes/members.ts';
import { salesRoutes } from './routes/sales.ts';
import { secretRoutes } from './routes/secrets.ts';
import { trustRoutes } from './routes/trust.ts';
import { usageRoutes } from './routes/usage.ts';
import { Sessions } from './sessions.ts';
import { requesterIn, unservedContracts } from './unserved.ts';

export interface DaemonOptions {
  foreground: boolean;
  storeChoice?: StoreChoice;
  vaultWish?: VaultWish;
}

/** Wires everything together, and resolves once clients are served. The caller holds the home's lock. */
export async function runDaemon(
  home: Home,
  { foreground, storeChoice, vaultWish }: DaemonOptions,
): Promise<void> {
  // First, since opening the store may run a credential plugin.
  const env = takeCredentials();
  let leaving = false;
  const socketFile = home.path('daemon.sock');
  rmSync(socketFile, { force: true });
  const settings = readSettings(home);
  const log = openLog();
  // A promise that nobody awaits is a bug, but no reason to drop every tunnel.
  process.on('unhandledRejection', (error) => log.error({ err: error }, 'unhandled rejection'));
  if (process.platform === 'linux') loadAgent();

  const monitor = new Monitor(clock, log);
  if (settings.monitor) await monitor.listen(settings.monitor);
  keepDiskReserve(home, clock, log);
  boundLog(home.path('daemon.log'), clock);

  // Where objects and secrets are, and which of them are this daemon's to act on.
  const { store, kubernetes } = await openStore({ home, clock, log }, storeChoice);
  const {
    vault,
    ids: vaultIds,
    report: reportVault,
  } = await openVault(home, { store, clock, log }, env, vaultWish);
  const given = { store, clock, log, activity: monitor.activity };
  const replica = kubernetes
    ? sharedReplica(given, home, { ...settings, ...kubernetes, vaultIds })
    : onlyReplica(given, home);
  await replica.start();
  const { runtime, host, leading } = replica;

  // The parts, each after those that it needs.
  const backends = openBackends(host, vault, home);
  let served: Site = unavailable('the daemon is starting');
  const requesterOf = (workspace: string): Promise<RequesterInstance> =>
    requesterIn(workspace, components, market);
  const premises: Premises = {
    runtime,
    vault,
    requesterOf,
    dialService: (...to) => nodes.dialService(...to),
    api: currentSite(() => served),
  };
  const components = superviseComponents(replica, vault, backends, home.path('components'), premises);
  monitor.components = components;
  addChecks(monitor.health, { runtime, vault, components, home });
  monitor.health.add('leases', replica.trouble, 'readyz');
  const market = new Markets(runtime, vault, components, home, replica.standing);
  const unserved = unservedContracts(leading.requester, components, market);
  const infras = new Infras(leading.infra, unserved.cache, requesterOf);
  const nodes = new Nodes({
    runtime: host,
    vault,
    contracts: unserved.cache,
    imagesDir: home.path('images'),
    requesterOf,
  });
  const planes = new ControlPlanes({ runtime: host, vault, host: planesIn(home.path('clusters')), nodes });
  const sessions = new Sessions(host);
  const kubectl = kubectlRoutes(given, vault, home);
  const consoles = consoleRoutes(premises);

  const collector = kubernetes
    ? await (await import('./api-server.ts')).collectGarbage(runtime)
    : await expireEvents(runtime);
  await Promise.all(backends.map(({ machines }) => machines.start()));
  await market.start(settings);
  await unserved.start();
  await infras.start();
  await nodes.start();
  await planes.start();
  tidyImages(planes.controller.cache, home.path('images'), clock);
  await kubectl.start();

  // What keeps the daemon from leaving.
  const listener = await listen({ path: shortSocketPath(socketFile).path });
  const finished = unserved.cache.index(isFinished);
  const stopped = planes.controller.cache.index(isStopped);
  const shelves = backends.map(({ machines }) => machines.controller.cache.index(() => true));
  const lifetime = new Lifetime({
    clock,
    idleMs: settings.idleSeconds * SECOND,
    contracts: () =>
      finished(false)
        .filter((each) => !isAbandoned(each) && !each.spec.abandon)
        .map(({ metadata }) => metadata.name),
    clusters: () => stopped(false).map(({ metadata }) => metadata.name),
    isBusy: () =>
      listener.connections > 0 ||
      finished(false).some((each) => needsDaemon(each, clock.now())) ||
      market.servesOthers ||
      kubectl.isWanted() ||
      consoles.isWanted() ||
      shelves.some((shelf) => shelf(true).length > 0) ||
      backends.some(({ preparations }) => preparations.busy) ||
      infras.any(),
    leave: () => void leave(),
  });

  // What clients see.
  const startedAt = timestamp(clock.now());
  const version = packageVersion();
  const info = () => ({
    pid: process.pid,
    version,
    startedAt,
    monitor: monitor.url,
    automatic: lifetime.automatic && !market.servesOthers,
    ...market.summary(),
    ...replica.summary(),
    vault: reportVault(),
    kubernetes,
  });
  const { app, upgrade } = daemonRoutes({ runtime, components, market, sessions, lifetime, info });
  const api = createApiServer(runtime, KINDS)
    .route('/', monitor.routes())
    .route(LOCAL_API, app)
    .route(LOCAL_API, associationRoutes(components, market))
    .route(LOCAL_API, keyRoutes(components, market))
    .route(LOCAL_API, trustRoutes(components, market))
    .route(LOCAL_API, backendRoutes(backends, market))
    .route(LOCAL_API, clockRoutes(runtime, components))
    .route(LOCAL_API, invitationRoutes(components, market, vault))
    .route(LOCAL_API, addressRoutes({ runtime, requesterOf }))
    .route(LOCAL_API, kubectl.app)
    .route(LOCAL_API, consoles.app)
    .route(LOCAL_API, memberRoutes(runtime, vault, components))
    .route(LOCAL_API, secretRoutes(vault))
    .route(LOCAL_API, loginRoutes({ clock, vault, components, market }))
    .route(LOCAL_API, salesRoutes(runtime, components))
    .route(LOCAL_API, usageRoutes(runtime, components))
    .route(LOCAL_API, clusterRoutes(host, vault, nodes.histories));
  served = api;
  listener.serve({
    fetch(request) {
      lifetime.touch();
      return api.fetch(request);
    },
    upgrade,
  });

  const tidy = tidyWhenQuiet(clock);
  unserved.cache.listen((_, now, before) => {
    // That a finished contract is archived or expires is no sign of use.
    if (now || (before && !isFinished(before))) lifetime.touch();
    tidy();
  });
  if (foreground) lifetime.pin();
  lifetime.touch();
  await sessions.start();
  for (const signal of STOP_SIGNALS) process.on(signal, () => void leave());
  monitor.state = 'serving';
  log.info({ version, home: home.dir, monitor: monitor.url }, 'daemon ready');

  async function leave(): Promise<void> {
    if (leaving) return;
    leaving = true;
    monitor.state = 'stopping';
    // From here on a new client starts the next daemon, which waits for our lock.
    rmSync(socketFile, { force: true });
    try {
      await consoles.stop();
      await kubectl.stop();
      await sessions.stop();
      await nodes.stop();
      await planes.stop();
      await infras.stop();
      await unserved.stop();
      market.stop();
      await components.stop();
      await Promise.all(backends.map((backend) => backend.stop()));
      await collector.stop();
      await replica.stop();
      vault.close();
      store.close();
      log.info({}, 'daemon stopped');
      process.exit(0);
    } catch (error) {
      log.error({ err: error }, 'daemon stopped before all of its parts had');
      process.exit(1);
    }
  }
}
