import type { Duplex } from 'node:stream';
import { readJson } from '../mux/json.ts';
import type { Route } from '../mux/mux.ts';
import type { Plan } from '../plan.ts';
import { connectTcp, join } from './connections.ts';
import { provision } from './provision.ts';

const MAX_PLAN_BYTES = 64 * 1024 * 1024;

export interface SshServer {
  hostKey(): { type: string; publicKey: string };
  /** Resolves to the function that serves one connection. */
  load(): Promise<(stream: Duplex) => void>;
}

/** What the host can ask of any guest. */
export function routes(ssh: SshServer): Route {
  let done: Promise<string[]> | undefined;

  async function answerProvision(stream: Duplex): Promise<void> {
    const plan = (await readJson(stream, MAX_PLAN_BYTES)) as Plan;
    const warnings = await (done ??= provision(plan));
    const { type, publicKey } = ssh.hostKey();
    // A login usually follows. Loading the server now overlaps with the host telling the renter.
    stream.end(JSON.stringify({ hostKeys: [{ type, publicKey }], warnings }), () => void ssh.load());
  }

  return async (target) => {
    if (target === 'provision') return (stream) => void answerProvision(stream).catch(() => stream.destroy());
    if (target === 'port 22') return ssh.load();
    if (!target.startsWith('port ')) return undefined;
    const socket = await connectTcp('localhost', Number(target.slice('port '.length)));
    return (stream) => join(stream, socket);
  };
}
