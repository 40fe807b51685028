import { randomInt } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { type Clock, SECOND } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import { Lru } from '../host/lru.ts';
import { builtInKind } from '../kinds/built-in.ts';
import { type Key, keyText, type Resource } from '../kinds/kind.ts';
import { isClusterAddress } from '../kinds/node-network.ts';
import type { Store } from '../store/store.ts';

interface Service extends Resource {
  spec: { ports?: { name?: string; port: number; protocol?: string }[] };
}

interface EndpointSlice extends Resource {
  ports?: { name?: string; port?: number }[] | null;
  endpoints?: { addresses: string[]; conditions?: { ready?: boolean } }[] | null;
}

const Service = builtInKind<Service>('v1', 'Service');
const EndpointSlice = builtInKind<EndpointSlice>('discovery.k8s.io/v1', 'EndpointSlice');

/** So that a busy address costs the API server two reads a second, and no cluster needs a further watch. */
const FRESH_FOR = SECOND;
const MOST_TRIED = 3;

interface Endpoint {
  address: string;
  port: number;
}

/** Connects to the Services of one cluster from outside it, by doing what kube-proxy does inside. */
export class Services {
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #known = new Lru<{ at: number; endpoints: Promise<Endpoint[]> }>(64);

  constructor({ store, clock }: { store: Store; clock: Clock }) {
    this.#store = store;
    this.#clock = clock;
  }

  /** A stream to one of the ready pods. Throws `NoService` or `NoEndpoints`, or what the last dial did. */
  async dial(service: Key, port: number, dial: (to: Endpoint) => Promise<Duplex>): Promise<Duplex> {
    const left = [...(await this.#endpoints(service, port))];
    let failure: unknown = new TenderError('NoEndpoints', `the Service ${keyText(service)} has no ready pod`);
    for (let tried = 0; tried < MOST_TRIED && left.length > 0; tried++) {
      const [endpoint] = left.splice(randomInt(left.length), 1) as [Endpoint];
      try {
        return await dial(endpoint);
      } catch (error) {
        failure = error;
      }
    }
    throw failure;
  }

  #endpoints(service: Key, port: number): Promise<Endpoint[]> {
    const [key, now] = [`${keyText(service)}:${port}`, this.#clock.now()];
    const known = this.#known.get(key);
    if (known && Math.abs(now - known.at) < FRESH_FOR) return known.endpoints;
    const endpoints = this.#read(service, port);
    this.#known.set(key, { at: now, endpoints });
    return endpoints;
  }

  async #read(key: Key, wanted: number): Promise<Endpoint[]> {
    const labels = `kubernetes.io/service-name=${key.name}`;
    const [service, slices] = await Promise.all([
      this.#store.get(Service, key),
      this.#store.list(EndpointSlice, { namespace: key.namespace, labels }),
    ]);
    const served = service?.spec.ports?.find(
      ({ port, protocol = 'TCP' }) => port === wanted && protocol === 'TCP',
    );
    if (!served)
      throw new TenderError('NoService', `there is no Service ${keyText(key)} with the TCP port ${wanted}`);
    return slices.items.flatMap(({ ports, endpoints }) => {
      const port = ports?.find(({ name = '' }) => name === (served.name ?? ''))?.port;
      // A tenant can write any address into a slice.
      return (endpoints ?? []).flatMap(({ addresses: [address = ''], conditions }) =>
        port && conditions?.ready !== false && isClusterAddress(address) ? [{ address, port }] : [],
      );
    });
  }
}
