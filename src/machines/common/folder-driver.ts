import { readdir } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { Duplex } from 'node:stream';
import { codeOf, messageOf, TenderError } from '../../host/errors.ts';
import { nobodyListens } from '../../host/streams.ts';
import { Turns } from '../../host/turns.ts';
import type { Driver, MachineSpec, MachineState } from '../driver.ts';
import { Folder } from './folder.ts';

const ID = /^[a-z0-9-]{1,128}$/;

/** What one driver does with one machine. */
export interface Machine {
  inspect(): MachineState;
  /** The folder does not exist yet. A failure leaves things for `destroy`. */
  boot(spec: MachineSpec): Promise<void>;
  connect(): Promise<Duplex>;
  destroy(): Promise<void>;
}

type Lifecycle = Pick<Driver, 'check' | 'start' | 'inspect' | 'connect' | 'destroy' | 'list'>;

/** The life of machines that each have a folder in `dir`. One process at a time may use `dir`. */
export function folderDriver(
  dir: string,
  check: Driver['check'],
  open: (folder: Folder) => Machine,
): Lifecycle {
  /** Starts and destroys of one machine must not overlap. */
  const turns = new Turns();

  function machine(id: string): Machine {
    if (!ID.test(id)) throw new TenderError('Invalid', `${JSON.stringify(id)} is not a machine id`);
    return open(new Folder(resolve(dir, id)));
  }

  return {
    check,
    start: (spec) => turns.take(spec.id, () => start(machine(spec.id), spec, check)),
    inspect: async (id) => machine(id).inspect(),
    destroy: (id) => turns.take(id, () => machine(id).destroy()),

    async connect(id) {
      const notRunning = (cause?: unknown) =>
        new TenderError('NotRunning', `machine ${id} is not running`, { cause });
      const guest = machine(id);
      if (guest.inspect().state !== 'Running') throw notRunning();
      return guest.connect().catch((error: unknown) => {
        throw nobodyListens(error) ? notRunning(error) : error;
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

async function start(machine: Machine, spec: MachineSpec, check: Driver['check']): Promise<void> {
  const found = machine.inspect();
  if (found.state === 'Running') return;
  if (found.state !== 'Absent') {
    const how = found.state === 'Ended' ? found.reason : found.state;
    throw new TenderError('MachineEnded', `machine ${spec.id} has already run and ended (${how})`, {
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
    throw await explain(cause, check);
  }
}

async function explain(cause: unknown, check: Driver['check']): Promise<TenderError> {
  if (cause instanceof TenderError) return cause;
  const blocker = (await check()).find(({ status }) => status === 'failed');
  return new TenderError('StartFailed', `the guest did not start: ${blocker?.detail ?? messageOf(cause)}`, {
    next:
      blocker?.fix ?? 'Ask for more memory or disk if either is tiny, and run `tender doctor` on the host.',
    cause,
  });
}
