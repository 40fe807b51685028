import type { Duplex } from 'node:stream';
import { followStreams } from '../atproto/streams/streams.ts';
import type { Instance } from '../components/service.ts';
import { generateSshKey, type SshKey } from '../host/ssh-key.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished } from '../kinds/contract-phase.ts';
import type { StreamStatus } from '../kinds/delivery.ts';
import type { Requester } from '../kinds/parties.ts';
import type { Quotas } from '../kinds/quotas.ts';
import type { SecretFile } from '../kinds/secret-bundle.ts';
import { Introduction } from '../market/introduce.ts';
import { fenced, type Party } from '../market/party.ts';
import { tunnelIdentity } from '../market/tunnel-identity.ts';
import { bindKey } from '../market/write.ts';
import { TunnelClient } from '../net/tunnel/client.ts';
import { atTunnelPath } from '../net/tunnel/server.ts';
import type { Offer } from './bidders.ts';
import { Bundles } from './bundles.ts';
import type { RequesterOptions } from './context.ts';
import { contractController } from './contract-controller.ts';
import { releaseForgotten } from './forgotten.ts';
import { serveSecrets } from './get-secrets.ts';
import { dialGuest } from './guest-ports.ts';
import { requesterIntake } from './intake.ts';
import { requesterRoutes } from './routes.ts';

export interface RequesterInstance extends Instance {
  party: Party;
  /** Every guest of this workspace lets it in as root. */
  sshKey: SshKey;
  quotas(): Quotas | undefined;
  /** A stream to a port of a held machine. */
  dial(contract: ComputeContract, port: number): Promise<Duplex>;
  /** The bidders that are online and sell `flavor` with `isolation`. Throws rather than say "none" when they cannot be looked for. */
  offers(flavor?: string, isolation?: string, pinned?: string[]): Promise<Offer[]>;
  /** Stores the secrets of a contract that waits for them from its client. They are removed when it ends. */
  deposit(contract: ComputeContract, files: SecretFile[]): Promise<void>;
  endForgotten(restoredAt: number, signal: AbortSignal): Promise<void>;
}

/** The renting side of the market, for one workspace. */
export async function startRequester(given: RequesterOptions): Promise<RequesterInstance> {
  const { spec } = given.object;
  const iroh =
    spec.iroh && (await (await import('../net/iroh/dialer.ts')).irohDialer(spec.iroh, spec.allowedHosts));
  const options = { ...given, iroh };
  const { party, secrets, runtime, leading = runtime } = options;
  const bundles = new Bundles(options);
  const [stored] = await Promise.all([
    secrets.ensure({ path: 'requester/ssh-key' }, () => JSON.stringify(generateSshKey())),
    bundles.sweep(),
  ]);
  const sshKey = JSON.parse(stored) as SshKey;
  const introduction = new Introduction(party);
  const { controller, bidding, bidders, ration, darkness, renewals, grants, retention } = contractController(
    { ...options, runtime: leading, party: fenced(party, leading.duty?.check) },
    `${sshKey.type} ${sshKey.publicKey} tender`,
    bundles,
    introduction,
  );
  const finished = controller.cache.index(isFinished);
  const intake = requesterIntake(options, controller, bidding);
  const site = requesterRoutes(options, intake);
  const secretCalls = serveSecrets(site, options, controller, bundles);
  const withSecret = controller.cache.index(({ spec }) => spec.secretsRef?.path);
  const tunnels = new TunnelClient({
    http: party.http,
    identity: tunnelIdentity(party),
    clock: runtime.clock,
  });
  const stopping = new AbortController();
  await introduction.make(
    () => bindKey(party, 'market_requester'),
    stopping.signal,
    () => {
      options.changed?.();
      for (const { metadata } of finished(false)) controller.wake(metadata);
    },
  );
  await controller.start().catch((error: unknown) => {
    stopping.abort();
    throw error;
  });
  void darkness.run(stopping.signal);
  void renewals.run(stopping.signal);
  void grants.run(stopping.signal);
  void retention.run(stopping.signal);
  const shown: Pick<Requester['status'], 'did' | 'streams'> = { did: party.did };
  const report = (streams: StreamStatus[]) => {
    shown.streams = streams;
    options.changed?.();
  };
  if (options.streams) {
    const parts = { ...runtime, http: party.http, signal: stopping.signal };
    await followStreams(options.streams, { ...intake, report }, parts);
  }
  const stopTending = bundles.tend(controller.cache);
  const unwatch = secrets.watch((path) =>
    withSecret(path).forEach(({ metadata }) => controller.wake(metadata)),
  );

  return {
    party,
    sshKey,
    site: { fetch: site.fetch, upgrade: atTunnelPath(secretCalls) },
    status: shown,
    quotas: () => ration.quotas,
    adjust: async (latest: Requester) => ration.adjust(latest.spec.quotas),
    trouble: () => introduction.trouble(),
    dial: (contract, port) => dialGuest({ tunnels, iroh, sshKey }, contract, port),
    offers: (...wanted) => bidders.offers(...wanted),
    deposit: (contract, files) => bundles.deposit(contract, files),
    endForgotten: (restoredAt, signal) => releaseForgotten(options, bidders, restoredAt, signal),
    drain: async () => void (await controller.cache.until(() => finished(false).length === 0)),
    async stop() {
      stopping.abort();
      unwatch();
      tunnels.close();
      secretCalls.close();
      await Promise.all([controller.stop(), stopTending(), iroh?.close()]);
    },
  };
}
