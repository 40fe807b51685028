import { execFile } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { promisify } from 'node:util';
import { MINUTE } from '../../host/clock.ts';
import { connectUnix } from '../../host/streams.ts';
import { loadAgent } from '../agent.ts';
import { spareUid } from '../common/draw.ts';
import type { Machine } from '../common/folder-driver.ts';
import type { Folder } from '../common/folder.ts';
import { type Host, surveyHost, SYSTEM_PATH } from '../common/host.ts';
import { formatFstab, type Mount } from '../common/mount-table.ts';
import type { LostReason, MachineSpec, MachineState } from '../driver.ts';
import { canUplink } from '../fence/check.ts';
import { awaitUplink, UPLINK_SOCKET, withUplink } from '../fence/uplink.ts';
import { bootScript, enterOuter } from './boot.ts';
import { equipNode, findNodePrograms, type NodePrograms } from './node-root.ts';
import { buildRoot } from './root.ts';

const BOOT_DEADLINE = MINUTE;
const KILLED = '137';

/** With `minixdf` the filesystem reports the size that was rented, its own bookkeeping included. */
const IMAGE: Mount = {
  source: './disk',
  target: '',
  type: 'ext4',
  options: 'loop,nosuid,nodev,nobarrier,noinit_itable,minixdf',
};
const FOLDER: Mount = { source: './root', target: '', type: 'none', options: 'bind,nosuid,nodev' };

/** Node's own removal gives up on a folder without permissions, and on a tree deeper than a path can be long. */
const REMOVE_ROOT = 'rm -rf root 2>/dev/null || { chmod -R u+rwx root; rm -rf root; }';

/**
 * One guest. Of its folder it sees only `root`:
 *
 *     boot, fstab  how it is set up                      agent.sock   where its agent listens
 *     root, disk   its files, or their first version     exit-status  the agent's, written by init
 *     agent        the agent's program
 */
export class NamespaceMachine implements Machine {
  readonly #folder: Folder;

  constructor(folder: Folder) {
    this.#folder = folder;
  }

  inspect(): MachineState {
    return this.#folder.inspect(() => ({ state: 'Ended', reason: this.#whyEnded() }));
  }

  async boot(spec: MachineSpec): Promise<void> {
    const folder = this.#folder;
    const host = surveyHost(spec.flavor);
    const programs = spec.flavor === 'node' ? await findNodePrograms(host) : undefined;
    folder.make();
    const cgroupEntries = folder.limit(host.cgroups, spec);
    const forwards = programs !== undefined;
    const uplink = canUplink()
      ? withUplink(folder, spec, { cgroupEntries, forwards, descriptor: 4 })
      : undefined;
    this.#prepare(spec, host, programs, cgroupEntries);
    await folder.spawn(
      [...enterOuter(host, uplink), 'sh', 'boot'],
      ['agent.sock', ...(uplink ? [UPLINK_SOCKET] : [])],
    );
    if (uplink) await awaitUplink(folder);
    if (!(await this.#agentAnswers())) throw new Error(folder.complaint() ?? 'its agent did not answer');
    folder.write('booted');
  }

  connect(): Promise<Socket> {
    return connectUnix(this.#folder.path('agent.sock'));
  }

  /** The kernel takes the guest's mounts and loop device away with its last process. */
  destroy(): Promise<void> {
    return this.#folder.destroy(() => this.#removeGuestFiles());
  }

  #prepare(spec: MachineSpec, host: Host, programs: NodePrograms | undefined, cgroupEntries: string[]): void {
    const folder = this.#folder;
    const uid = host.isRoot && !programs ? spareUid(spec.id) : undefined;
    const mounts = buildRoot(folder.dir, spec, host, loadAgent(), uid);
    if (programs) mounts.push(...equipNode(folder.dir, spec, folder.cgroups(), programs));
    if (host.hasDiskImages) writeFileSync(folder.path('disk'), '', { mode: 0o600 });
    folder.write('fstab', formatFstab([host.hasDiskImages ? IMAGE : FOLDER, ...mounts], './root'));
    folder.write('boot', bootScript({ spec, host, uid, cgroupEntries }));
  }

  /** A connection waits in the socket's queue until the agent greets it, or is reset when the guest dies. */
  async #agentAnswers(): Promise<boolean> {
    const probe = await this.connect().catch(() => undefined);
    if (!probe) return false;
    const answered = await new Promise<boolean>((resolve) => {
      const no = () => resolve(false);
      probe.once('data', () => resolve(true));
      probe.on('error', no).on('end', no).setTimeout(BOOT_DEADLINE, no);
    });
    probe.destroy();
    return answered;
  }

  #whyEnded(): LostReason {
    const status = this.#folder.read('exit-status')?.trim();
    if ((!status || status === KILLED) && this.#folder.sawOomKill()) return 'OOMKilled';
    return status ? 'GuestPoweroff' : 'VMMExited';
  }

  async #removeGuestFiles(): Promise<void> {
    const disk = this.#folder.path('disk');
    if (existsSync(disk)) await rm(disk);
    else
      await promisify(execFile)('/bin/sh', ['-c', REMOVE_ROOT], {
        cwd: this.#folder.dir,
        env: { PATH: SYSTEM_PATH },
      });
  }
}
