import type { Resource } from '../kinds/kind.ts';
import type { DaemonInfo } from '../kinds/local-api.ts';
import { replicaOf, type Role } from '../kinds/names.ts';

const ROLE_OF: Partial<Record<string, Role>> = {
  ComputeContract: 'requester',
  Requester: 'requester',
  Infra: 'infra',
  EphemeralInfra: 'infra',
};

/** With nobody to act on an object, nobody writes that into its status either. */
export function whyUnattended(
  object: Resource,
  replicas: NonNullable<DaemonInfo['replicas']>,
): string | undefined {
  const host = ROLE_OF[object.kind] ? undefined : replicaOf(object);
  if (host) {
    if (replicas.some(({ name }) => name === host)) return undefined;
    return `it is tied to the replica ${host}, which is not running, so its status may be out of date. Start that replica again`;
  }
  const role = ROLE_OF[object.kind] ?? (object.kind === 'Exposure' ? 'requester' : 'placement');
  if (replicas.some(({ leads }) => leads.includes(role))) return undefined;
  return `no replica leads the role ${role}. If that lasts, start one whose setting "roles" has it`;
}
