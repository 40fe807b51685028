import { Cache } from '../../control/cache.ts';
import type { Runtime } from '../../control/runtime.ts';
import { unlessAborted } from '../../host/abort.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';

/** The first value that `find` gives for a state of the contract, or for none once it has gone. Undefined after `timeoutMs`. */
export async function follow<R>(
  runtime: Runtime,
  { metadata }: ComputeContract,
  signal: AbortSignal,
  find: (now: ComputeContract | undefined) => R | undefined | false,
  timeoutMs?: number,
): Promise<R | undefined> {
  const cache = new Cache(runtime, ComputeContract, { namespace: metadata.namespace, name: metadata.name });
  const look = () => {
    const now = cache.get(metadata);
    return find(now?.metadata.uid === metadata.uid ? now : undefined);
  };
  try {
    await cache.start();
    return await unlessAborted(signal, () => cache.until(look, timeoutMs));
  } finally {
    cache.stop();
  }
}
