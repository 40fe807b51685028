import type Library from '@number0/iroh';
import { TenderError } from '../../host/errors.ts';
import type { IrohSettings } from '../../kinds/iroh.ts';

export type Iroh = typeof Library;

export async function loadIroh(): Promise<Iroh> {
  try {
    return (await import('@number0/iroh')).default;
  } catch (cause) {
    throw new TenderError(
      'IrohMissing',
      'iroh is turned on, and the package @number0/iroh cannot be loaded',
      {
        next: 'Install Tender again with --include=optional, then run "tender down --keep" and "tender up". Or turn it off: tender up --iroh none',
        cause,
      },
    );
  }
}

export function hasRelays({ relays = [] }: IrohSettings): boolean {
  return relays.length > 0;
}

/** A builder that contacts no server but those which the settings name. */
export function endpointBuilder(
  { Endpoint, RelayMode }: Iroh,
  settings: IrohSettings,
): Library.EndpointBuilder {
  const { relays = [], discovery } = settings;
  const builder = Endpoint.builder();
  if (discovery) builder.applyN0();
  else builder.applyMinimal();
  if (relays === 'Default') builder.relayMode(RelayMode.defaultMode());
  else builder.relayMode(hasRelays(settings) ? RelayMode.customFromUrls(relays) : RelayMode.disabled());
  return builder;
}

/** Rejects once `ms` have passed. iroh's calls cannot be cancelled, so the work goes on. */
export function within<T>(ms: number, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no answer within ${ms / 1000} s`)), ms).unref();
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
