import { randomBytes } from 'node:crypto';
import { leading } from '../../control/leading.ts';
import { Leases } from '../../control/leases.ts';
import type { Runtime } from '../../control/runtime.ts';
import { delay, SECOND } from '../../host/clock.ts';
import { messageOf } from '../../host/errors.ts';
import type { Home } from '../../host/home.ts';
import { replicaOf, type Role, ROLES } from '../../kinds/names.ts';
import { StandingFile } from '../market-file.ts';
import type { VaultIds } from '../open-vault.ts';
import { replicaName } from './identity.ts';
import { placers, placing } from './placement.ts';
import { presenceOf, reap } from './reaper.ts';
import type { Replica } from './replica.ts';
import { SharedStanding } from './shared-standing.ts';

export interface ReplicaOptions {
  /** Where the leases are. */
  namespace: string;
  vaultIds: VaultIds;
  roles?: Role[];
  leaseSeconds?: number;
}

const leaseOf = (role: Role) => `tender-${role}`;

/** One of any number of daemons on a Kubernetes API server. */
export function sharedReplica(given: Runtime, home: Home, options: ReplicaOptions): Replica {
  const { namespace, leaseSeconds: seconds = 15 } = options;
  const name = replicaName(home.path('replica.json'));
  const runtime = { ...given, store: placing(given.store, name) };
  const own = new StandingFile(home.path('market.json')).current;
  const standing = new SharedStanding(given, namespace, name, own);
  // A local market is on its host's loopback, where another host would lead in vain.
  const roles = () =>
    options.roles ?? (standing.elsewhere && standing.current.profiles.includes('local') ? [] : ROLES);
  const leases = new Leases(given, {
    namespace,
    replica: name,
    run: randomBytes(4).toString('hex'),
    seconds,
    wanted: () => [presenceOf(name), ...roles().map(leaseOf)],
  });
  const placement = leading(given, leases, leaseOf('placement'));
  const controllers = placers(placement, () => standing.host ?? name);
  const stopping = new AbortController();

  async function keepReaping({ clock, log }: Runtime, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      if (leases.holds(leaseOf('placement'))) {
        await reap(placement, leases, name).catch((error: unknown) =>
          log.warn({ error: messageOf(error) }, 'replicas not tidied'),
        );
      }
      await delay(clock, (seconds * SECOND) / 4, signal);
    }
  }

  return {
    runtime,
    host: { ...runtime, duty: { covers: (object) => replicaOf(object) === name } },
    leading: {
      requester: leading(runtime, leases, leaseOf('requester')),
      infra: leading(runtime, leases, leaseOf('infra')),
    },
    standing,
    async start() {
      await standing.start(options.vaultIds);
      await leases.start();
      await Promise.all(controllers.map((controller) => controller.start()));
      void keepReaping(given, stopping.signal);
    },
    async stop() {
      stopping.abort();
      standing.stop();
      await Promise.all(controllers.map((controller) => controller.stop()));
      // Its presence is left to lapse, so that a restart ends no client's rental.
      await leases.stop(ROLES.map(leaseOf));
    },
    trouble: () => (leases.holds(presenceOf(name)) ? undefined : (leases.trouble ?? 'its lease has lapsed')),
    summary() {
      const live = leases.list().filter(({ lapsed }) => !lapsed);
      const holderOf = (lease: string) => live.find((each) => each.lease.metadata.name === lease)?.replica;
      const names = new Set(live.flatMap(({ replica }) => replica ?? []));
      const replicas = [...names].toSorted().map((each) => ({
        name: each,
        isThis: each === name,
        leads: ROLES.filter((role) => holderOf(leaseOf(role)) === each),
      }));
      return { replicas };
    },
  };
}
