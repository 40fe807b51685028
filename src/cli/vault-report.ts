import type { DaemonInfo } from '../kinds/local-api.ts';
import { describeVault } from '../kinds/vault-choice.ts';

/** Nothing for the home's own vault. */
export function vaultLines({ vault }: DaemonInfo): string[] {
  if (!vault) return [];
  const place = `Its secrets are in ${describeVault(vault.server)}.`;
  return [place, ...outageLines({ vault })];
}

export function outageLines({ vault }: Pick<DaemonInfo, 'vault'>): string[] {
  const { message, next } = vault?.outage ?? {};
  return message ? [`Whatever needs a secret waits, since ${message}.`, ...(next ? [`  ${next}`] : [])] : [];
}
