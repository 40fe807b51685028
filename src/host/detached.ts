import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { backoff, delay, MINUTE, systemClock } from './clock.ts';
import { codeOf, TenderError } from './errors.ts';
import { readIfThere } from './files.ts';

export interface DetachedCommand {
  argv: readonly string[];
  cwd: string;
  /** The whole environment: nothing is inherited. */
  env: Record<string, string>;
  /** The file to which stdout and stderr are appended. */
  log: string;
  /** Open descriptors that the process gets as 3, 4 and so on. */
  descriptors?: readonly number[];
}

/** `Rebooted`: the record is from an earlier boot of the host. */
export type DetachedState = 'Absent' | 'Running' | 'Exited' | 'Rebooted';

/** Pids are reused, but never with the same start time in one boot. */
interface Identity {
  pid: number;
  startTime: string;
}

const VERSION = 1;
const KILL_DEADLINE = MINUTE;
const O_CLOEXEC = 0o2000000;

/** Becomes the program once it reads a line. If we die before sending one, it reads end-of-file and exits. */
const GATE = 'read -r _ && exec "$@" </dev/null';

/**
 * Starts a process in a session of its own, so that it outlives us. The program runs only after the file `record`
 * names it: whenever we die, nothing runs that `inspectDetached` cannot find.
 * Calls for one record must not overlap. The caller removes the record when it is done with it.
 */
export async function spawnDetached(record: string, command: DetachedCommand): Promise<void> {
  if (inspectDetached(record) === 'Running') {
    throw new TenderError('AlreadyRunning', `the process recorded in ${record} is still running`);
  }
  const child = spawnGate(command);
  const { pid, stdin } = child;
  if (pid === undefined || !stdin) throw (await once(child, 'error'))[0];
  child.unref();
  // A gate that was killed meanwhile shows as `Exited`.
  stdin.on('error', () => {});
  try {
    const identity = { version: VERSION, bootId: bootId(), pid, startTime: statOf(pid)?.startTime };
    writeFileSync(`${record}.new`, JSON.stringify(identity), { mode: 0o600 });
    renameSync(`${record}.new`, record);
    stdin.write('\n');
  } finally {
    stdin.end();
  }
}

/** Works on a process that an earlier run of Tender started, too. Throws if it cannot tell. */
export function inspectDetached(record: string): DetachedState {
  const identity = readRecord(record);
  if (typeof identity === 'string') return identity;
  return isAlive(identity) ? 'Running' : 'Exited';
}

/**
 * Kills the process with its process group, and resolves once all of them are gone. With `graceMs`, the process first
 * gets SIGTERM and that long to leave. A process that has already ended, or was never started, is no error.
 */
export async function killDetached(record: string, { graceMs = 0 } = {}): Promise<void> {
  const leader = readRecord(record);
  // Without its leader, a group of this number could be a stranger's.
  if (typeof leader === 'string' || statOf(leader.pid)?.startTime !== leader.startTime) return;
  if (graceMs > 0) {
    signal(leader.pid, 'SIGTERM');
    await untilGone([leader], graceMs);
  }
  signal(-leader.pid, 'SIGKILL');
  if (await untilGone(membersOf(leader.pid), KILL_DEADLINE)) return;
  throw new TenderError('Unkillable', `process group ${leader.pid} is still there a minute after SIGKILL`, {
    next: 'It is probably waiting for a disk. Look for I/O errors in `dmesg`.',
  });
}

function spawnGate({ argv, cwd, env, log, descriptors = [] }: DetachedCommand) {
  const output = openSync(log, 'a', 0o600);
  const nothing = openSync('/dev/null', 'r');
  try {
    const stdio: ('pipe' | 'ignore' | number)[] = ['pipe', output, output, ...descriptors];
    for (const fd of inheritedDescriptors()) {
      while (stdio.length < fd) stdio.push('ignore');
      stdio[fd] ??= nothing;
    }
    return spawn('/bin/sh', ['-c', GATE, 'tender', ...argv], { cwd, env, stdio, detached: true });
  } finally {
    closeSync(output);
    closeSync(nothing);
  }
}

let inherited: number[] | undefined;

/** What our own parent leaked to us, in order. Node would pass these on, and cannot close them in a child. */
function inheritedDescriptors(): number[] {
  return (inherited ??= readdirSync('/proc/self/fd')
    .map(Number)
    .filter((fd) => {
      const flags = readIfThere(`/proc/self/fdinfo/${fd}`)?.match(/^flags:\s*(\d+)/m)?.[1];
      return flags !== undefined && !(parseInt(flags, 8) & O_CLOEXEC);
    })
    .toSorted((a, b) => a - b));
}

function readRecord(record: string): Identity | 'Absent' | 'Rebooted' {
  const text = readIfThere(record);
  if (text === undefined) return 'Absent';
  // The record is not synced, since a power cut ends the process too. That is the one way it can be left empty.
  if (text === '') return 'Rebooted';
  const stored = JSON.parse(text) as Identity & { version: number; bootId: string };
  if (stored.version !== VERSION) {
    throw new TenderError('UnknownFormat', `${record} was written by another version of Tender`, {
      next: 'Upgrade Tender.',
    });
  }
  return stored.bootId === bootId() ? stored : 'Rebooted';
}

function bootId(): string {
  return readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
}

function statOf(pid: number): { group: number; startTime: string; dead: boolean } | undefined {
  const text = readIfThere(`/proc/${pid}/stat`);
  if (!text) return undefined;
  // The fields follow the program's name, which may itself hold spaces and brackets.
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
  const [state, group, threads, startTime = ''] = [fields[0], fields[2], fields[17], fields[19]];
  // A zombie holds nothing, unless it is only the main thread that has finished.
  return { group: Number(group), startTime, dead: (state === 'Z' || state === 'X') && Number(threads) <= 1 };
}

function isAlive({ pid, startTime }: Identity): boolean {
  const stat = statOf(pid);
  return stat?.startTime === startTime && !stat.dead;
}

function membersOf(group: number): Identity[] {
  const pids = readdirSync('/proc').map(Number).filter(Number.isInteger);
  return pids.flatMap((pid) => {
    try {
      const stat = statOf(pid);
      return stat?.group === group ? [{ pid, startTime: stat.startTime }] : [];
    } catch (error) {
      // With hidepid, other users' processes are listed but closed to us.
      if (codeOf(error) === 'EPERM' || codeOf(error) === 'EACCES') return [];
      throw error;
    }
  });
}

/** Node has no event for the end of a process that is not its child, so this looks again, ever less often. */
async function untilGone(processes: Identity[], ms: number): Promise<boolean> {
  const deadline = performance.now() + ms;
  for (let look = 0; processes.some(isAlive); look++) {
    if (performance.now() > deadline) return false;
    await delay(systemClock, backoff(look / 8, 1, 100));
  }
  return true;
}

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (codeOf(error) !== 'ESRCH') throw error;
  }
}
