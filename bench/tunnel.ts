import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { ENV, type Figure } from './measure.ts';

/** Both ends are new processes, so that their memory holds nothing of the other benchmarks. */
export async function tunnel(): Promise<Figure[]> {
  // This lets `ws` find src/net/bufferutil.ts, as it does in the built daemon.
  const env = { ...ENV, NODE_PATH: join(import.meta.dirname, '../src/net') };
  const renter = fork(join(import.meta.dirname, 'tunnel-renter.ts'), { env });
  let figures: Figure[] | undefined;
  renter.once('message', (message) => (figures = message as Figure[]));
  const [code] = await once(renter, 'close');
  if (!figures) throw new Error(`the tunnel's benchmark exited with ${code}`);
  return figures;
}
