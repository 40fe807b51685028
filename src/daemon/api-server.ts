// Loaded only by a home that keeps its objects on Kubernetes.
import { Collector } from '../control/collector.ts';
import type { Runtime } from '../control/runtime.ts';
import type { Clock } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import type { Log } from '../host/log.ts';
import { CUSTOM_KINDS } from '../kinds/crd.ts';
import type { StoreChoice } from '../kinds/store-choice.ts';
import { CustomResourceStore } from '../store/custom-resource-store.ts';
import { accessBy } from '../store/kubeconfig-access.ts';
import { readKubeconfig } from '../store/kubeconfig.ts';
import { checkCrds, checkRights, explained } from '../store/kubernetes-checks.ts';
import { KubernetesStore } from '../store/kubernetes-store.ts';
import type { Binding } from './store-file.ts';

/** Throws, with the fix, unless the server is fit to hold the objects. */
export async function connect(choice: StoreChoice, clock: Clock, log: Log) {
  const { kubeconfig } = choice;
  // People change a file's current context as they work, so it is settled here, once.
  const { context } = readKubeconfig(choice);
  const server = new KubernetesStore(accessBy(() => readKubeconfig({ kubeconfig, context }), clock));
  try {
    const { installation, namespace } = await checkCrds(server.client);
    await checkRights(server.client, namespace);
    const binding: Binding = { kubeconfig, ...(context && { context }), installation };
    return { store: new CustomResourceStore(server, clock, log), url: server.client.url, namespace, binding };
  } catch (error) {
    server.close();
    throw error instanceof TenderError ? explained(error) : error;
  }
}

/** Events are not followed, since the server drops each after an hour. */
export async function collectGarbage(runtime: Runtime): Promise<Collector> {
  const collector = new Collector(runtime, CUSTOM_KINDS);
  await collector.start();
  return collector;
}
