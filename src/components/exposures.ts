import { Cache } from '../control/cache.ts';
import type { Runtime } from '../control/runtime.ts';
import { Exposure } from '../kinds/ingress.ts';
import { type Key, keyText } from '../kinds/kind.ts';

/** The Exposure that names a component, and the address that it has had, if any yet. */
export interface Exposed {
  name: string;
  address: string | undefined;
}

/** Reads the stored address and nothing else, so that a component starts whether or not its ingress is up. */
export class Exposures {
  readonly cache: Cache<Exposure>;
  readonly #naming: (component: string) => Exposure[];

  constructor(runtime: Runtime) {
    this.cache = new Cache(runtime, Exposure);
    this.#naming = this.cache.index(({ metadata: { namespace }, spec: { componentRef } }) =>
      idOf(componentRef.kind, { namespace, name: componentRef.name }),
    );
  }

  /** Of several, the oldest counts, so that adding one moves nothing. */
  of(kind: string, key: Key): Exposed | undefined {
    const [oldest] = this.#naming(idOf(kind, key)).toSorted((a, b) => ageOf(a).localeCompare(ageOf(b)));
    return oldest && { name: oldest.metadata.name, address: oldest.status.address };
  }
}

export function exposedKey(kind: string, { metadata, spec: { componentRef } }: Exposure): Key | undefined {
  return componentRef.kind === kind ? { namespace: metadata.namespace, name: componentRef.name } : undefined;
}

function idOf(kind: string, key: Key): string {
  return `${kind}/${keyText(key)}`;
}

function ageOf({ metadata }: Exposure): string {
  return `${metadata.creationTimestamp} ${metadata.name}`;
}
