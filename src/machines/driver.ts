import type { Duplex } from 'node:stream';
import type { Waiter } from '../host/install/shared-job.ts';
import type { Flavor } from '../kinds/machine.ts';

export interface MachineSpec {
  /** A uid, in lower-case letters, digits and hyphens. */
  id: string;
  hostname: string;
  cpus: number;
  memBytes: number;
  diskBytes: number;
  flavor?: Flavor;
  /** Ranges, in CIDR notation, that the guest may reach although the fence would keep it from them. */
  allow?: string[];
  /** What a sandbox runs. */
  program?: { source: string; net: boolean; timeoutMs: number };
}

/** How a sandbox's program ended. */
export interface SandboxResult {
  /** -1 if it was killed. */
  exitCode: number;
  /** The cap that it was stopped for reaching. */
  stoppedBy?: 'Time' | 'Memory' | 'Output';
  /** Each at most 65,536 bytes in UTF-8. */
  stdout: string;
  stderr: string;
}

export type LostReason = 'GuestPoweroff' | 'VMMExited' | 'OOMKilled' | 'HostRebooted';

export type MachineState =
  | { state: 'Absent' }
  | { state: 'Running' }
  | { state: 'Finished'; result: SandboxResult }
  | { state: 'Ended'; reason: LostReason };

/** One thing that a driver needs from its host, and how far the host provides it. */
export interface Finding {
  name: string;
  status: 'ok' | 'partial' | 'failed';
  detail: string;
  fix?: string;
  /** The Debian packages that would mend it. */
  packages?: string[];
}

/** Runs machines that outlive the process that started them. A new instance adopts those of an earlier one. */
export interface Driver {
  /** Whether guests run on the host's kernel, so that one kernel bug stands between them and the host. */
  readonly sharesKernel: boolean;
  /** The special guests that it can run. One that shares the kernel has root's power over the host. */
  readonly flavors: Flavor[];
  /** In bytes. A guest with less would not boot. */
  leastMemory?(flavor: Flavor | undefined): number;
  /** Probes the host, quickly and without leaving anything. No machine can start while a finding is `failed`. */
  check(): Promise<Finding[]>;
  /**
   * Installs and builds what a guest of this flavor needs, which can take minutes. It reports progress only if there is
   * such work. `start` does the same for itself.
   */
  prepare?(flavor: Flavor | undefined, waiter: Waiter): Promise<void>;
  /**
   * Resolves as soon as `connect` will work. A repeat joins the running machine, or clears away a start that was
   * cut short and begins again. A machine that has run and ended is never booted again: that throws `MachineEnded`.
   */
  start(spec: MachineSpec): Promise<void>;
  /** A machine that was never started, has not finished starting or was destroyed is `Absent`. Throws if unknown. */
  inspect(id: string): Promise<MachineState>;
  /**
   * A new byte stream to the machine's agent, for `openChannel`; close the one before first. A sandbox has no agent: its
   * stream carries nothing, and closes when its program has ended. Throws `NotRunning` if the machine is not `Running`.
   */
  connect(id: string): Promise<Duplex>;
  /** Resolves only when nothing of the machine is left. A repeat, or a missing machine, succeeds. */
  destroy(id: string): Promise<void>;
  /** Every id of which there is any trace, including starts and destroys that were cut short. */
  list(): Promise<string[]>;
  /** From now on keeps `count` unused machines of the default size running, in the background, for `start` to take. */
  keepWarm?(count: number): void;
  /** Ends what the driver keeps for itself, such as a warm pool. Machines run on. */
  close?(): Promise<void>;
}
