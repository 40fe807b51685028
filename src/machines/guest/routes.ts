import type { Duplex } from 'node:stream';
import { readJson } from '../mux/json.ts';
import type { Route } from '../mux/mux.ts';
import type { Plan } from '../plan.ts';
import { connectTcp, join } from './connections.ts';
import { hostKey } from './host-key.ts';
import { provision } from './provision.ts';

const MAX_PLAN_BYTES = 64 * 1024 * 1024;

const loadSsh = () => import('./ssh/server.ts');

let warnings: Promise<string[]> | undefined;

export const route: Route = async (target) => {
  if (target === 'provision') return (stream) => void answerProvision(stream).catch(() => stream.destroy());
  if (target === 'port 22') return (await loadSsh()).serveSsh;
  if (!target.startsWith('port ')) return undefined;
  const socket = await connectTcp('localhost', Number(target.slice('port '.length)));
  return (stream) => join(stream, socket);
};

async function answerProvision(stream: Duplex): Promise<void> {
  const plan = (await readJson(stream, MAX_PLAN_BYTES)) as Plan;
  warnings ??= provision(plan);
  const { type, publicKey } = hostKey();
  const report = { hostKeys: [{ type, publicKey }], warnings: await warnings };
  // A login usually follows. Loading the server now overlaps with the host telling the renter.
  stream.end(JSON.stringify(report), () => void loadSsh());
}
