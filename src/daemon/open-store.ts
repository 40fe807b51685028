import { isDeepStrictEqual } from 'node:util';
import type { Clock } from '../host/clock.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import type { Log } from '../host/log.ts';
import { shellWords } from '../host/shell.ts';
import { Cluster } from '../kinds/cluster.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { ComputeVM } from '../kinds/compute-vm.ts';
import { isFinished } from '../kinds/contract-phase.ts';
import { EphemeralInfra, Infra } from '../kinds/infra.ts';
import { type Kind, keyText } from '../kinds/kind.ts';
import { EMBEDDED, type KubernetesInfo, type StoreChoice } from '../kinds/store-choice.ts';
import { SqliteStore } from '../store/sqlite-store.ts';
import type { Store } from '../store/store.ts';
import { type Binding, readBinding, writeBinding } from './store-file.ts';

export interface OpenStore {
  store: Store & { close(): void };
  /** Absent on the embedded store. */
  kubernetes?: KubernetesInfo;
}

interface Setting {
  home: Home;
  clock: Clock;
  log: Log;
}

/** The store that the home uses, after moving it to `choice` if that is given. */
export async function openStore(setting: Setting, choice?: StoreChoice): Promise<OpenStore> {
  const { home, clock } = setting;
  if (choice) await chooseStore(setting, choice);
  const stored = readBinding(home);
  if (!stored) return { store: new SqliteStore(home.path('store.db'), clock) };
  const { store, url, namespace, binding } = await connect(setting, stored);
  const { installation, ...place } = binding;
  if (installation === stored.installation) return { store, kubernetes: { ...place, url, namespace } };
  store.close();
  // Starting here would end every guest, since no object answers for them.
  throw new TenderError(
    'OtherStore',
    `the API server at ${url} does not hold this home's objects: it is another server, or its CRDs were deleted`,
    { next: `Name the right one with: tender up --kubeconfig FILE. ${giveUp(home)}` },
  );
}

/** No object moves, so a store is left only once nothing depends on it. */
async function chooseStore(setting: Setting, { kubeconfig, context }: StoreChoice): Promise<void> {
  const { home } = setting;
  const stored = readBinding(home);
  let next: Binding | undefined;
  if (kubeconfig !== EMBEDDED) {
    if (kubeconfig === stored?.kubeconfig) context ??= stored.context;
    const { store, binding } = await connect(setting, { kubeconfig, context });
    store.close();
    next = binding;
  }
  if (isDeepStrictEqual(next, stored)) return;
  if (home.hasStore && next?.installation !== stored?.installation) {
    const [first, ...more] = await dependentsAtRest(setting, stored);
    if (first) {
      const all = more.length > 0 ? `${first} and ${more.length} more` : first;
      throw new TenderError(
        'StoreInUse',
        `this home's present store still holds ${all}, and objects do not move`,
        {
          next: 'Release or delete what it holds first, or give the other store a home of its own with TENDER_HOME.',
        },
      );
    }
  }
  writeBinding(home, next);
}

async function connect({ clock, log }: Setting, choice: StoreChoice) {
  return (await import('./api-server.ts')).connect(choice, clock, log);
}

async function dependents(store: Store): Promise<string[]> {
  const contracts = (await store.list(ComputeContract)).items.filter((each) => !isFinished(each));
  const kinds: Kind[] = [Cluster, Infra, EphemeralInfra, ComputeVM];
  const others = await Promise.all(kinds.map((kind) => store.list(kind)));
  return [...contracts, ...others.flatMap(({ items }) => items)].map(
    ({ kind, metadata }) => `the ${kind} ${keyText(metadata)}`,
  );
}

async function dependentsAtRest(setting: Setting, stored: Binding | undefined): Promise<string[]> {
  const { store } = await openStore(setting).catch((error: unknown) => {
    if (!stored) throw error;
    throw new TenderError(
      'StoreInUse',
      `cannot tell what this home's present store holds: ${messageOf(error)}`,
      {
        next: `Try again once that is mended. ${giveUp(setting.home)}`,
      },
    );
  });
  return dependents(store).finally(() => store.close());
}

function giveUp(home: Home): string {
  const file = shellWords(home.path('store.json'));
  return `To give those objects up, which ends this host's guests and clusters and releases no rental: rm ${file}`;
}
