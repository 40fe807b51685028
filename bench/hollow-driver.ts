import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Duplex, duplexPair } from 'node:stream';
import { TenderError } from '../src/host/errors.ts';
import { generateSshKey } from '../src/host/ssh-key.ts';
import type { Driver } from '../src/machines/driver.ts';
import { Mux } from '../src/machines/mux/mux.ts';

/** Stands in for the namespace driver. A machine is an empty file, with an agent that reports at once. */
export function namespaceDriver({ dir }: { dir: string }): Driver {
  mkdirSync(dir, { recursive: true });
  const agents = new Map<string, Mux | undefined>(readdirSync(dir).map((id) => [id, undefined]));
  const { type, publicKey } = generateSshKey();
  const report = JSON.stringify({ hostKeys: [{ type, publicKey }], warnings: [] });
  const provision = (stream: Duplex) =>
    void stream
      .on('error', () => {})
      .on('end', () => stream.end(report))
      .resume();

  return {
    sharesKernel: true,
    flavors: [],
    check: async () => [],
    async start({ id }) {
      writeFileSync(join(dir, id), '');
      agents.set(id, agents.get(id));
    },
    inspect: async (id) => ({ state: agents.has(id) ? 'Running' : 'Absent' }),
    async connect(id) {
      if (!agents.has(id)) throw new TenderError('NotRunning', 'there is no such machine');
      const [host, guest] = duplexPair();
      const route = async (target: string) => (target === 'provision' ? provision : undefined);
      const agent = new Mux(guest, { side: 'guest', maxIncoming: 1, route });
      agent.ready.catch(() => {});
      guest.on('close', () => host.destroy());
      agents.set(id, agent);
      return host;
    },
    async destroy(id) {
      agents.get(id)?.close('the machine was destroyed');
      agents.delete(id);
      rmSync(join(dir, id), { force: true });
    },
    list: async () => [...agents.keys()],
  };
}
