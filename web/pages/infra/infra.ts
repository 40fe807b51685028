import type { AnyInfra } from '../../../src/kinds/infra.ts';

export function pathOf(kind: string, name: string): string {
  return kind === 'EphemeralInfra' ? `/infra/ephemeral/${name}` : `/infra/${name}`;
}

export function endOf({ status }: AnyInfra): string | undefined {
  return 'expiresAt' in status ? status.expiresAt : undefined;
}
