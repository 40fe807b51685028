import { X509Certificate } from 'node:crypto';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SECOND } from '../../host/clock.ts';
import { type PlaneProgram, RUN } from './configuration.ts';
import { PlaneProcess } from './process.ts';

const ETCD_GRACE = 5 * SECOND;

/** All that a control plane has on this host: its files, and the processes that run among them. */
export class PlaneFolder {
  readonly dir: string;
  readonly processes: Record<PlaneProgram, PlaneProcess>;

  constructor(dir: string) {
    this.dir = dir;
    this.processes = {
      etcd: new PlaneProcess(dir, 'etcd'),
      'kube-apiserver': new PlaneProcess(dir, 'kube-apiserver'),
      'kube-controller-manager': new PlaneProcess(dir, 'kube-controller-manager'),
      'kube-scheduler': new PlaneProcess(dir, 'kube-scheduler'),
    };
  }

  create(): void {
    mkdirSync(join(this.dir, RUN), { recursive: true, mode: 0o700 });
  }

  /** How many of its programs are running. */
  running(): number {
    return Object.values(this.processes).filter((each) => each.isRunning()).length;
  }

  writeRunFiles(files: Record<string, string>): void {
    for (const [name, content] of Object.entries(files))
      writeFileSync(join(this.dir, RUN, name), content, { mode: 0o600 });
  }

  /** When a third of the life of its programs' certificates is left. All are made at once. */
  renewalDue(): number {
    const { validFrom, validTo } = new X509Certificate(readFileSync(join(this.dir, RUN, 'apiserver.crt')));
    return (Date.parse(validFrom) + 2 * Date.parse(validTo)) / 3;
  }

  /** Ends the processes and takes the keys off the disk. The data stays. */
  async halt(): Promise<void> {
    // Only etcd has anything to save, and an API server that is asked nicely waits for its watchers.
    const { etcd, ...stateless } = this.processes;
    await Promise.all(Object.values(stateless).map((each) => each.kill()));
    await etcd.kill(ETCD_GRACE);
    rmSync(join(this.dir, RUN), { recursive: true, force: true });
  }

  remove(): void {
    rmSync(this.dir, { recursive: true, force: true });
  }
}
