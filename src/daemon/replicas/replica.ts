import type { Runtime } from '../../control/runtime.ts';
import type { Home } from '../../host/home.ts';
import type { DaemonInfo } from '../../kinds/local-api.ts';
import type { Role } from '../../kinds/names.ts';
import { StandingFile, type StandingRecord } from '../market-file.ts';

/** This daemon's share of the work on its store. */
export interface Replica {
  /** Reads and writes every object, and is given to no controller. */
  runtime: Runtime;
  /** For the controllers of what is tied to this host. */
  host: Runtime;
  /** For those of a role, which one replica at a time has. */
  leading: Record<Exclude<Role, 'placement'>, Runtime>;
  standing: StandingRecord;
  start(): Promise<void>;
  /** Call it last. */
  stop(): Promise<void>;
  /** What keeps it from taking or keeping a role. */
  trouble(): string | undefined;
  summary(): Pick<DaemonInfo, 'replicas'>;
}

/** The embedded store has one daemon, which does everything. */
export function onlyReplica(runtime: Runtime, home: Home): Replica {
  return {
    runtime,
    host: runtime,
    leading: { requester: runtime, infra: runtime },
    standing: new StandingFile(home.path('market.json')),
    start: async () => {},
    stop: async () => {},
    trouble: () => undefined,
    summary: () => ({}),
  };
}
