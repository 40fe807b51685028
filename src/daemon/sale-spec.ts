import type { MachineBackend } from '../kinds/names.ts';
import type { Bidder } from '../kinds/parties.ts';
import type { MarketSettings } from '../kinds/settings.ts';
import type { Patch } from '../store/store.ts';

/** One's own work gets the quickest backend, and VMs serve whatever that cannot. */
export const QUICKEST_FIRST: MachineBackend[] = ['namespace', 'firecracker', 'qemu'];

export function backendsFor(backend: NonNullable<MarketSettings['backend']>): MachineBackend[] {
  return backend === 'auto' ? QUICKEST_FIRST : [backend];
}

const WHO = { operator: 'Operator', trusted: 'Trusted' } as const;

/** What the settings change in a Bidder. One that is left out changes nothing, and "none" lifts a limit. */
export function saleSpec(settings: MarketSettings): Patch<Bidder['spec']> {
  const { cpus, mem, disk, backend, allow, sharedKernel } = settings;
  const sharing = sharedKernel && WHO[sharedKernel];
  return (
    given({
      capacity: given({ cpus, mem, disk }),
      maxConcurrentGuests: settings.maxGuests,
      maxLifetimeSeconds: limit(settings.maxLifetime),
      perRenter: given({
        guests: limit(settings.perRenter),
        cpus: limit(settings.perRenterCpus),
        mem: limit(settings.perRenterMem),
      }),
      policy: settings.policy,
      backends: backend && backendsFor(backend),
      sharedKernel: sharing,
      sandboxes: sharing,
      warm: settings.warm,
      network: allow && { allow },
    }) ?? {}
  );
}

function limit<T>(value: T | 'none'): T | null {
  return value === 'none' ? null : value;
}

/** The fields that have a value, if any has. */
export function given<T extends object>(fields: T): T | undefined {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  return entries.length > 0 ? (Object.fromEntries(entries) as T) : undefined;
}
