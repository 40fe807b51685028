import { isDeepStrictEqual } from 'node:util';
import { TenderError } from '../../host/errors.ts';
import type { Address, Exposed } from '../../kinds/address.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { expectMachine } from '../../kinds/contract-phase.ts';
import { type AnyInfra, EphemeralInfra, Infra } from '../../kinds/infra.ts';
import type { Kind } from '../../kinds/kind.ts';
import { DNS_LABEL_PATTERN, GROUP, NAME_PATTERN } from '../../kinds/names.ts';
import { notFound } from '../../store/revise.ts';
import { type Patch, retryOnConflict, type Store, UNARCHIVED } from '../../store/store.ts';
import { WRITABLE } from '../writable.ts';
import { exposedOf, type Holder, isOver, type Item, itemsOf } from './declared.ts';
import { labelOf, urlOf } from './names.ts';

const AS_EXPOSE = { manager: `${GROUP}/expose` };

/** Where an item is, or would be. */
interface Place {
  kind: Kind<Holder>;
  holder: Holder;
  item: Item;
}

/** The addresses of one workspace, for the command, the console and XRPC alike. */
export class Addresses {
  readonly #store: Store;
  readonly #namespace: string;
  readonly #base: URL | TenderError;

  /** `base` is the gateway's, or the reason why there is none. */
  constructor({ store, workspace }: { store: Store; workspace: string }, base: URL | TenderError) {
    this.#store = store;
    this.#namespace = workspace;
    this.#base = base;
  }

  async list(): Promise<Address[]> {
    const lists = await Promise.all(
      WRITABLE.map((kind) => this.#store.list(kind, { ...UNARCHIVED, namespace: this.#namespace })),
    );
    const holders = lists.flatMap(({ items }) => items);
    const all = holders.flatMap((holder) => itemsOf(holder).map((item) => this.#addressOf(holder, item)));
    return [...new Map(all.map((address) => [JSON.stringify(address), address])).values()];
  }

  /** A repeat gives the same address. */
  add(wanted: Exposed): Promise<Address> {
    return retryOnConflict(async () => {
      const place = await this.#find(wanted);
      const { holder, item } = place;
      if (isOver(holder)) {
        throw new TenderError('Invalid', `"${wanted.target}" has ended, or is ending`, {
          next: 'Expose something that runs.',
        });
      }
      if (this.#base instanceof TenderError) throw this.#base;
      const items = itemsOf(holder);
      if (!items.some(sameAs(place))) await this.#write(place, [...items, item]);
      return this.#addressOf(holder, item);
    });
  }

  remove(wanted: Exposed): Promise<void> {
    return retryOnConflict(async () => {
      const place = await this.#find(wanted);
      const [items, isIt] = [itemsOf(place.holder), sameAs(place)];
      if (!items.some(isIt)) {
        const { target, service, port } = wanted;
        throw new TenderError('NotFound', `port ${port} of "${service ?? target}" is not exposed`, {
          next: 'See what is with: tender expose',
        });
      }
      await this.#write(
        place,
        items.filter((item) => !isIt(item)),
      );
    });
  }

  #addressOf(holder: Holder, item: Item): Address {
    const exposed = exposedOf(holder, item);
    if (this.#base instanceof TenderError) return exposed;
    return { ...exposed, url: urlOf(this.#base, labelOf(holder.metadata, exposed)) };
  }

  /** The list is written whole, so only onto the version that it was read from. */
  async #write({ kind, holder: { metadata } }: Place, items: Item[]): Promise<void> {
    const patch = {
      metadata: { resourceVersion: metadata.resourceVersion },
      spec: { expose: items.length > 0 ? items : null },
    };
    await this.#store.patch(kind, metadata, patch as Patch<Holder>, AS_EXPOSE);
  }

  async #find({ target, service, port }: Exposed): Promise<Place> {
    const [first = '', second, ...more] = target.split('/');
    if (more.length > 0 || ![first, second ?? first].every((name) => NAME_PATTERN.test(name))) {
      throw new TenderError('Invalid', `"${target}" names nothing that can be exposed`, {
        next: "Write a contract's name, INFRA/ENTRY or cluster/NAME.",
      });
    }
    if (service !== undefined) {
      if (first === 'cluster' && second) return this.#service(second, service, port);
      throw new TenderError('Invalid', `"${target}" is no cluster, and so has no Service`, {
        next: 'Write cluster/NAME, or give a port alone.',
      });
    }
    if (second) return this.#entry(first, second, port);
    const holder = await this.#get(ComputeContract, first);
    expectMachine(holder);
    return { kind: ComputeContract, holder, item: { port } };
  }

  async #service(cluster: string, text: string, port: number): Promise<Place> {
    const labels = text.split('.');
    if (labels.length > 2 || !labels.every((label) => DNS_LABEL_PATTERN.test(label))) {
      throw new TenderError('Invalid', `"${text}" is not the name of a Service`, {
        next: 'Write NAME, or NAME.NAMESPACE.',
      });
    }
    const [service = '', namespace] = labels;
    const item = { service, ...(namespace && { namespace }), port };
    return { kind: Cluster, holder: await this.#get(Cluster, cluster), item };
  }

  async #entry(name: string, contract: string, port: number): Promise<Place> {
    const kinds: Kind<AnyInfra>[] = [Infra, EphemeralInfra];
    const entries = [];
    for (const kind of kinds) {
      const holder = await this.#store.get(kind, { namespace: this.#namespace, name });
      const entry = holder?.spec.contracts.find((each) => each.name === contract);
      if (holder && entry) entries.push({ kind, holder, entry });
    }
    const [found, twin] = entries;
    const target = `"${name}/${contract}"`;
    if (!found && name === 'cluster') {
      throw new TenderError('Invalid', "a cluster's address leads to a Service, and none was named", {
        next: `Name one, as in: tender expose cluster/${contract} service/web:${port}`,
      });
    }
    if (!found) {
      throw new TenderError('NotFound', `no Infra or EphemeralInfra has the entry ${target}`, {
        next: 'See what there is with: tender get infras',
      });
    }
    if (twin) {
      throw new TenderError('Invalid', `both an Infra and an EphemeralInfra have ${target}`, {
        next: 'Write spec.expose in the manifest of the one that you mean.',
      });
    }
    if (found.entry.computeKind === 'deno')
      throw new TenderError('NotAMachine', `${target} is a sandbox, which has no ports to reach`);
    return { kind: found.kind, holder: found.holder, item: { contract, port } };
  }

  async #get<T extends Holder>(kind: Kind<T>, name: string): Promise<T> {
    const key = { namespace: this.#namespace, name };
    const holder = await this.#store.get(kind, key);
    if (!holder) throw notFound(kind, key);
    return holder;
  }
}

function sameAs({ holder, item }: Place): (other: Item) => boolean {
  return (other) => isDeepStrictEqual(exposedOf(holder, other), exposedOf(holder, item));
}
