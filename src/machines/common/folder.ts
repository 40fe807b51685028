import { once } from 'node:events';
import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { basename, join } from 'node:path';
import { inspectDetached, killDetached, spawnDetached } from '../../host/detached.ts';
import { readIfThere } from '../../host/files.ts';
import { shortHash } from '../../host/hash.ts';
import { shortSocketPath } from '../../host/socket-path.ts';
import type { MachineSpec, MachineState } from '../driver.ts';
import { type Cgroup, createCgroup, removeCgroup, sawOomKill, thaw } from './cgroups.ts';
import { SYSTEM_PATH } from './host.ts';

const THAW_INTERVAL = 100;

/**
 * All that is known about one machine, whatever its driver:
 *
 *     cgroups.json  written before the groups are made    process.json  the detached process
 *     booted        there once the start has finished     log           what went wrong with the start
 */
export class Folder {
  readonly dir: string;

  constructor(dir: string) {
    this.dir = dir;
  }

  path(name: string): string {
    return join(this.dir, name);
  }

  read(name: string): string | undefined {
    return readIfThere(this.path(name));
  }

  write(name: string, content: string | Buffer = ''): void {
    writeFileSync(this.path(name), content);
  }

  make(): void {
    mkdirSync(this.dir, { recursive: true, mode: 0o700 });
  }

  /** Makes a group under each of `parents`. Returns the files to which a process writes 0 to join them. */
  limit(parents: Cgroup[], spec: MachineSpec): string[] {
    // Homes on one host can share a parent group, so the name depends on the folder too.
    const name = `tender-${basename(this.dir)}-${shortHash(this.dir, 8)}`;
    const cgroups = parents.map((parent) => ({ ...parent, path: join(parent.path, name) }));
    this.write('cgroups.new', JSON.stringify(cgroups));
    renameSync(this.path('cgroups.new'), this.path('cgroups.json'));
    return cgroups.map((cgroup) => createCgroup(cgroup, spec));
  }

  cgroups(): Cgroup[] {
    return JSON.parse(this.read('cgroups.json') || '[]') as Cgroup[];
  }

  sawOomKill(): boolean {
    return this.cgroups().some(sawOomKill);
  }

  /**
   * Starts the machine's one detached process, in the folder. Each of `sockets` is bound here and handed over, from
   * descriptor 3 on, so a connection can be made at once. If a guest bound it, in a folder of its own, it could swap
   * it for a link and have us connect a renter to any socket on the host.
   */
  async spawn(argv: string[], sockets: string[] = []): Promise<void> {
    const servers = sockets.map((name) => ({
      name,
      server: createServer(),
      bound: shortSocketPath(this.path(`${name}.new`)),
    }));
    try {
      for (const { name, server, bound } of servers) {
        await once(server.listen(bound.path), 'listening');
        // Closing a server unlinks the name that it was bound under, so that is not the name we keep.
        renameSync(this.path(`${name}.new`), this.path(name));
      }
      await spawnDetached(this.path('process.json'), {
        argv,
        cwd: this.dir,
        env: { PATH: SYSTEM_PATH },
        log: this.path('log'),
        descriptors: servers.map(
          ({ server }) => (server as unknown as { _handle: { fd: number } })._handle.fd,
        ),
      });
    } finally {
      for (const { server, bound } of servers) {
        server.close();
        bound.release();
      }
    }
  }

  /** What the process has complained of, on one line. */
  complaint(): string | undefined {
    return (
      this.read('log')
        ?.trim()
        .replaceAll(/\s*\n\s*/g, '; ') || undefined
    );
  }

  /** Whether its process lives, though the start may not have finished. */
  isRunning(): boolean {
    return inspectDetached(this.path('process.json')) === 'Running';
  }

  /** `afterExit` says what it means that the process has gone. */
  inspect(afterExit: () => MachineState): MachineState {
    if (this.read('booted') === undefined) return { state: 'Absent' };
    const process = inspectDetached(this.path('process.json'));
    if (process === 'Running') return { state: 'Running' };
    return process === 'Rebooted' ? { state: 'Ended', reason: 'HostRebooted' } : afterExit();
  }

  /** `removeFiles` runs once the process is dead, for what a plain removal cannot deal with. */
  async destroy(removeFiles?: () => Promise<void>): Promise<void> {
    if (!existsSync(this.dir)) return;
    const cgroups = this.cgroups();
    const freezer = cgroups.find(({ controllers }) => controllers.includes('freezer'));
    const thawing = freezer && setInterval(thaw, THAW_INTERVAL, freezer.path);
    try {
      await killDetached(this.path('process.json'));
      await Promise.all([...cgroups.map(({ path }) => removeCgroup(path)), removeFiles?.()]);
    } finally {
      clearInterval(thawing);
    }
    rmSync(this.dir, { recursive: true, force: true });
  }
}
