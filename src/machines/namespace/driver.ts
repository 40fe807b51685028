import { readdir } from 'node:fs/promises';
import { resolve } from 'node:path';
import { codeOf, messageOf, TenderError } from '../../host/errors.ts';
import type { Driver, MachineSpec } from '../driver.ts';
import { checkHost } from './check.ts';
import { Machine } from './machine.ts';

const ID = /^[a-z0-9-]{1,128}$/;

/** Guests made of Linux namespaces, each with a folder in `dir`. One process at a time may use `dir`. */
export function namespaceDriver({ dir }: { dir: string }): Driver {
  const busy = new Map<string, Promise<void>>();

  function machine(id: string): Machine {
    if (!ID.test(id)) throw new TenderError('Invalid', `${JSON.stringify(id)} is not a machine id`);
    return new Machine(resolve(dir, id));
  }

  /** Starts and destroys of one machine take turns. */
  function inTurn(id: string, action: () => Promise<void>): Promise<void> {
    const turn = (busy.get(id) ?? Promise.resolve()).then(action, action).finally(() => {
      if (busy.get(id) === turn) busy.delete(id);
    });
    busy.set(id, turn);
    return turn;
  }

  return {
    sharesKernel: true,
    flavors: process.geteuid?.() === 0 ? ['node'] : [],
    check: checkHost,
    start: (spec) => inTurn(spec.id, () => start(machine(spec.id), spec)),
    inspect: async (id) => machine(id).inspect(),
    destroy: (id) => inTurn(id, () => machine(id).destroy()),

    async connect(id) {
      const notRunning = (cause?: unknown) =>
        new TenderError('NotRunning', `machine ${id} is not running`, { cause });
      const guest = machine(id);
      if (guest.inspect().state !== 'Running') throw notRunning();
      return guest.connect().catch((error: unknown) => {
        throw codeOf(error) === 'ECONNREFUSED' || codeOf(error) === 'ENOENT' ? notRunning(error) : error;
      });
    },

    async list() {
      try {
        return (await readdir(dir)).filter((name) => ID.test(name));
      } catch (error) {
        if (codeOf(error) === 'ENOENT') return [];
        throw error;
      }
    },
  };
}

async function start(machine: Machine, spec: MachineSpec): Promise<void> {
  const found = machine.inspect();
  if (found.state === 'Running') return;
  if (found.state === 'Ended') {
    throw new TenderError('MachineEnded', `machine ${spec.id} has already run and ended (${found.reason})`, {
      next: 'Release it and rent another.',
    });
  }
  // Nobody can have reached a machine whose start was cut short, so nothing is lost by beginning again.
  await machine.destroy();
  try {
    await machine.boot(spec);
  } catch (cause) {
    // What cannot be removed now stays listed, for the sweep.
    await machine.destroy().catch(() => {});
    throw await explain(cause);
  }
}

async function explain(cause: unknown): Promise<TenderError> {
  if (cause instanceof TenderError) return cause;
  const blocker = (await checkHost()).find(({ status }) => status === 'failed');
  return new TenderError('StartFailed', `the guest did not start: ${blocker?.detail ?? messageOf(cause)}`, {
    next:
      blocker?.fix ?? 'Ask for more memory or disk if either is tiny, and run `tender doctor` on the host.',
    cause,
  });
}
