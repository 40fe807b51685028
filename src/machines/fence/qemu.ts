// QEMU's own user network, with every frame from the guest sent through our filter (main.ts) on its way there.
// QEMU drops what it cannot hand over, so without the filter nothing leaves.
import { text } from 'node:stream/consumers';
import { MINUTE } from '../../host/clock.ts';
import { packageFile } from '../../host/package.ts';
import { connectUnix } from '../../host/streams.ts';
import type { Folder } from '../common/folder.ts';
import { GREETING, SOCKETS } from './filter.ts';
import { normalise } from './rules.ts';

/** The descriptors that every shell can name. */
const DESCRIPTORS = [3, 4, 5, 6, 7, 8, 9];

const SMALL_NODE = ['--max-semi-space-size=1', '--v8-pool-size=1'];

export interface QemuFence {
  /** For `Folder.spawn`, to be handed over from `firstDescriptor` on. */
  sockets: string[];
  /** For QEMU. They make the netdev `net`. */
  args: string[];
  /** To be started in the background, in the machine's folder and process group. It ends when QEMU does. */
  filter: string[];
}

/** `firstDescriptor` is at most 6. Call `awaitFence` before the start counts as finished. */
export function qemuFence(allow: string[], firstDescriptor: number): QemuFence {
  const wires = ['frames', 'passed', 'refusals'] as const;
  const control = firstDescriptor + wires.length;
  if (!DESCRIPTORS.includes(control)) throw new RangeError(`a shell cannot close descriptor ${control}`);
  // Whoever holds one of QEMU's listening sockets keeps callers waiting after QEMU has gone, ourselves included.
  const close = DESCRIPTORS.flatMap((fd) => (fd === control ? [] : `${fd}<&-`)).join(' ');
  // QEMU takes no second filter, and would log each frame that it cannot hand over. So a crash ends the machine.
  const script = `exec ${close}; "$@" || kill -KILL 0`;
  const program = [process.execPath, ...SMALL_NODE, packageFile('dist/fence.cjs')];
  return {
    sockets: [...wires.map((wire) => SOCKETS[wire]), SOCKETS.control],
    args: [
      ['-netdev', 'user,id=net,ipv6=off'],
      ...wires.map((wire, at) => [
        '-chardev',
        `socket,id=${wire},fd=${firstDescriptor + at},server=on,wait=off`,
      ]),
      ['-object', 'filter-redirector,id=fence,netdev=net,queue=rx,outdev=frames,indev=passed'],
      ['-object', 'filter-redirector,id=refuser,netdev=net,queue=tx,indev=refusals'],
    ].flat(),
    filter: ['sh', '-c', script, 'fence', ...program, String(control), ...normalise(allow)],
  };
}

/**
 * Resolves once the filter is attached to QEMU and allows just these ranges, in place of any before. So it also readies
 * a machine from a pool for its renter. Throws if the filter has failed.
 */
export async function awaitFence(folder: Folder, allow: string[]): Promise<void> {
  const request = [GREETING, ...normalise(allow)].join(' ');
  const answer = await connectUnix(folder.path(SOCKETS.control))
    .then((filter) => text(filter.setTimeout(MINUTE, () => filter.destroy()).end(request)))
    .catch(() => undefined);
  if (answer !== GREETING) throw new Error(folder.complaint() ?? 'its network filter did not answer');
}
