import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { MINUTE } from '../../host/clock.ts';
import { inspectDetached, killDetached, spawnDetached } from '../../host/detached.ts';
import { codeOf } from '../../host/errors.ts';
import { shortHash } from '../../host/hash.ts';
import { shortSocketPath } from '../../host/socket-path.ts';
import { connectUnix } from '../../host/streams.ts';
import { loadAgent } from '../agent.ts';
import type { LostReason, MachineSpec, MachineState } from '../driver.ts';
import { bootScript, enterOuter } from './boot.ts';
import { type Cgroup, createCgroup, removeCgroup, sawOomKill, thaw } from './cgroups.ts';
import { spareUid } from './draw.ts';
import { type Host, surveyHost, SYSTEM_PATH } from './host.ts';
import { formatFstab, type Mount } from './mount-table.ts';
import { equipNode, findNodePrograms, type NodePrograms } from './node-root.ts';
import { buildRoot } from './root.ts';

const BOOT_DEADLINE = MINUTE;
const THAW_INTERVAL = 100;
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
 * One guest. All that is known about it is in its folder, of which it sees only `root`:
 *
 *     cgroups.json  written before the groups are made    process.json  the detached process
 *     boot, fstab   how it is set up                      log           what went wrong with that
 *     root, disk    its files, or their first version     agent.sock    where its agent listens
 *     agent         the agent's program
 *     booted        there once the agent has answered     exit-status   the agent's, written by init
 */
export class Machine {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  inspect(): MachineState {
    if (this.#read('booted') === undefined) return { state: 'Absent' };
    const process = inspectDetached(this.#path('process.json'));
    if (process === 'Running') return { state: 'Running' };
    return { state: 'Ended', reason: process === 'Rebooted' ? 'HostRebooted' : this.#whyEnded() };
  }

  /** The folder must not exist. A failure leaves things for `destroy`. */
  async boot(spec: MachineSpec): Promise<void> {
    const host = surveyHost(spec.flavor);
    const programs = spec.flavor === 'node' ? await findNodePrograms(host) : undefined;
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    this.#prepare(spec, host, programs);
    await withListener(this.#path('agent.sock'), (listener) =>
      spawnDetached(this.#path('process.json'), {
        argv: [...enterOuter(host), 'sh', 'boot'],
        cwd: this.#folder,
        env: { PATH: SYSTEM_PATH },
        log: this.#path('log'),
        descriptors: [listener],
      }),
    );
    if (!(await this.#agentAnswers())) {
      throw new Error(
        this.#read('log')
          ?.trim()
          .replaceAll(/\s*\n\s*/g, '; ') || 'its agent did not answer',
      );
    }
    writeFileSync(this.#path('booted'), '');
  }

  connect(): Promise<Socket> {
    return connectUnix(this.#path('agent.sock'));
  }

  /** The kernel takes the guest's mounts and loop device away with its last process. */
  async destroy(): Promise<void> {
    if (!existsSync(this.#folder)) return;
    const cgroups = this.#cgroups();
    const freezer = cgroups.find(({ controllers }) => controllers.includes('freezer'));
    const thawing = freezer && setInterval(thaw, THAW_INTERVAL, freezer.path);
    try {
      await killDetached(this.#path('process.json'));
      await Promise.all([...cgroups.map(({ path }) => removeCgroup(path)), this.#removeGuestFiles()]);
    } finally {
      clearInterval(thawing);
    }
    rmSync(this.#folder, { recursive: true, force: true });
  }

  #prepare(spec: MachineSpec, host: Host, programs: NodePrograms | undefined): void {
    // Homes on one host can share a parent group, so the name depends on the folder too.
    const name = `tender-${spec.id}-${shortHash(this.#folder, 8)}`;
    const cgroups = host.cgroups.map((parent) => ({ ...parent, path: join(parent.path, name) }));
    writeFileSync(this.#path('cgroups.new'), JSON.stringify(cgroups));
    renameSync(this.#path('cgroups.new'), this.#path('cgroups.json'));
    const cgroupEntries = cgroups.map((cgroup) => createCgroup(cgroup, spec));

    const uid = host.isRoot && !programs ? spareUid(spec.id) : undefined;
    const mounts = buildRoot(this.#folder, spec, host, loadAgent(), uid);
    if (programs) mounts.push(...equipNode(this.#folder, spec, cgroups, programs));
    if (host.hasDiskImages) writeFileSync(this.#path('disk'), '', { mode: 0o600 });
    writeFileSync(
      this.#path('fstab'),
      formatFstab([host.hasDiskImages ? IMAGE : FOLDER, ...mounts], './root'),
    );
    writeFileSync(this.#path('boot'), bootScript({ spec, host, uid, cgroupEntries }));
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
    const status = this.#read('exit-status')?.trim();
    if ((!status || status === KILLED) && this.#cgroups().some(sawOomKill)) return 'OOMKilled';
    return status ? 'GuestPoweroff' : 'VMMExited';
  }

  async #removeGuestFiles(): Promise<void> {
    if (existsSync(this.#path('disk'))) await rm(this.#path('disk'));
    else
      await promisify(execFile)('/bin/sh', ['-c', REMOVE_ROOT], {
        cwd: this.#folder,
        env: { PATH: SYSTEM_PATH },
      });
  }

  #cgroups(): Cgroup[] {
    return JSON.parse(this.#read('cgroups.json') || '[]') as Cgroup[];
  }

  #read(name: string): string | undefined {
    try {
      return readFileSync(this.#path(name), 'utf8');
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return undefined;
      throw error;
    }
  }

  #path(name: string): string {
    return join(this.#folder, name);
  }
}

/**
 * Binds a socket at `path` for another process to listen on. If the guest bound it, in a folder of its own, it could
 * swap it for a link and have us connect a renter to any socket on the host.
 */
async function withListener(path: string, handOver: (descriptor: number) => Promise<void>): Promise<void> {
  // Closing a server unlinks the name that it was bound under, so that is not the name we keep.
  const bound = shortSocketPath(`${path}.new`);
  const server = createServer();
  try {
    await once(server.listen(bound.path), 'listening');
    renameSync(`${path}.new`, path);
    await handOver((server as unknown as { _handle: { fd: number } })._handle.fd);
  } finally {
    server.close();
    bound.release();
  }
}
