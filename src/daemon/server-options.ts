import { importKey } from '../atproto/keys.ts';
import type { PdsOptions } from '../atproto/pds/pds.ts';
import type { GateOptions } from '../atproto/plc/gate.ts';
import type { Clock } from '../host/clock.ts';
import { type Pds, type Plc, quota } from '../kinds/network.ts';
import { bytesOf } from '../kinds/quantity.ts';
import { marketRules } from '../market/hosting.ts';
import type { Secrets } from '../vault/vault.ts';

export const pdsSecretsPath = (name: string) => `pds/${name}`;

export function plcOptions({ spec }: Plc, url: string, secrets: Secrets): Omit<GateOptions, 'clock'> {
  // A Pds makes its key when it first starts, which is after the Plc has.
  async function keysOf(registrars: { name: string }[]): Promise<string[]> {
    const stored = await Promise.all(
      registrars.map(({ name }) => secrets.get({ path: pdsSecretsPath(name), key: 'rotation-key' })),
    );
    const found = stored.filter((secret) => secret !== undefined);
    return Promise.all(found.map(async (secret) => (await importKey(secret)).did));
  }
  const { registrars } = spec;
  return { rationed: facesOthers(url), registrars: registrars && (() => keysOf(registrars)) };
}

export function pdsOptions(
  spec: Pds['spec'],
  url: string,
  clock: Clock,
): Pick<PdsOptions, 'rules' | 'quota'> {
  const limits = spec.quota ?? (facesOthers(url) ? quota.parse({}) : undefined);
  return {
    rules: marketRules(clock, spec.caBundle),
    quota: limits && { writesPerMinute: limits.writesPerMinute, bytes: bytesOf(limits.size) },
  };
}

function facesOthers(url: string): boolean {
  return !/^(127(\.\d+){3}|\[::1\]|localhost)$/.test(new URL(url).hostname);
}
