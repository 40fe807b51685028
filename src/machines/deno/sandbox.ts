import { type Duplex, PassThrough } from 'node:stream';
import { MINUTE } from '../../host/clock.ts';
import { killDetached } from '../../host/detached.ts';
import { TenderError } from '../../host/errors.ts';
import { ensureProgram } from '../../host/install/ensure.ts';
import { connectUnix, untilClosed } from '../../host/streams.ts';
import { MAX_SANDBOX_OUTPUT } from '../../kinds/sandbox.ts';
import type { Machine } from '../common/folder-driver.ts';
import type { Folder } from '../common/folder.ts';
import { cgroupFor, surveyHost } from '../common/host.ts';
import { formatFstab } from '../common/mount-table.ts';
import type { MachineSpec, MachineState } from '../driver.ts';
import { canUplink, checkUplink } from '../fence/check.ts';
import { withUplink } from '../fence/uplink.ts';
import { enterOuter } from '../namespace/boot.ts';
import { bootScript } from './boot.ts';
import { readResult } from './result.ts';
import { buildRoot, INSIDE, runtimeOf } from './root.ts';
import { supervisorSource } from './supervisor.ts';

const BOOT_DEADLINE = MINUTE;

/** A program that prints more than is kept still finishes, up to this much on one stream. */
const FLOOD_BYTES = 1024 * 1024;

/** Node fires a longer timer at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

/**
 * One sandbox. Of its folder it sees only `root`, and cannot write there:
 *
 *     boot, fstab, root  how it is set up           begun.sock, ended.sock     to wait on
 *     supervisor.cjs     what watches over it       exit.json, stdout, stderr  what the supervisor saw
 */
export class Sandbox implements Machine {
  readonly #folder: Folder;

  constructor(folder: Folder) {
    this.#folder = folder;
  }

  inspect(): MachineState {
    // In this order, a program that finishes between the two looks is not taken for lost.
    const state = this.#folder.inspect(() => ({ state: 'Ended', reason: 'VMMExited' }));
    const result = state.state !== 'Absent' && readResult(this.#folder);
    return result ? { state: 'Finished', result } : state;
  }

  async boot(spec: MachineSpec): Promise<void> {
    const { program } = spec;
    if (!program) throw new TenderError('Invalid', `sandbox ${spec.id} has no program to run`);
    if (program.net && !canUplink()) throw await noNetwork();
    const runtime = await runtimeOf(await ensureProgram('deno'), program.net);
    const folder = this.#folder;
    const host = surveyHost();
    folder.make();
    const cgroupEntries = folder.limit(host.cgroups, spec);
    const uplink = program.net ? withUplink(folder, spec, { cgroupEntries }) : undefined;
    folder.write('fstab', formatFstab(buildRoot(folder.dir, spec, program, runtime), './root'));
    folder.write('boot', bootScript(spec, host, cgroupEntries));
    folder.write(
      'supervisor.cjs',
      supervisorSource({
        argv: ['unshare', '--pid', '--kill-child', 'sh', 'boot'],
        bootMs: BOOT_DEADLINE,
        timeoutMs: Math.min(program.timeoutMs, LONGEST_TIMER),
        // With room for Deno's first byte, and for the rest of a character that lies across the cap.
        keptBytes: MAX_SANDBOX_OUTPUT + 4,
        floodBytes: FLOOD_BYTES,
        memory: cgroupFor(host, 'memory') ? undefined : { bytes: spec.memBytes, files: `root${INSIDE.work}` },
      }),
    );
    await folder.spawn(
      [...enterOuter(host, uplink), '--mount-proc', process.execPath, 'supervisor.cjs'],
      ['begun.sock', 'ended.sock'],
    );
    await this.#untilBegun();
  }

  async connect(): Promise<Duplex> {
    const socket = await connectUnix(this.#folder.path('ended.sock'));
    const stream = new PassThrough().resume().once('close', () => socket.destroy());
    // The socket closes a moment before the last process has gone, when `inspect` could still say `Running`.
    const close = () =>
      void killDetached(this.#folder.path('process.json'))
        .catch(() => {})
        .then(() => stream.end());
    socket.on('error', close).on('end', close).resume();
    return stream;
  }

  destroy(): Promise<void> {
    return this.#folder.destroy();
  }

  async #untilBegun(): Promise<void> {
    const folder = this.#folder;
    await untilClosed(folder.path('begun.sock'), BOOT_DEADLINE);
    if (folder.read('booted') !== undefined) return;
    throw new Error(
      folder.sawOomKill() ? 'Deno needs more memory to start' : (folder.complaint() ?? 'Deno did not answer'),
    );
  }
}

async function noNetwork(): Promise<TenderError> {
  const { detail, fix } = await checkUplink();
  return new TenderError('StartFailed', `the program needs the network, and ${detail}`, { next: fix });
}
