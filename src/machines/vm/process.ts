// A monitor as a detached process, and what its end means.
import { shellWords } from '../../host/shell.ts';
import { MiB } from '../../kinds/quantity.ts';
import { joinCgroups } from '../common/cgroups.ts';
import type { Folder } from '../common/folder.ts';
import { surveyHost } from '../common/host.ts';
import type { LostReason } from '../driver.ts';
import type { Launch } from './monitor.ts';

/** For the monitor itself, its translated code and the fence. */
const MONITOR_MEMORY = 384 * MiB;

/** Each of the guest's connections is a socket of the host's. */
const MAX_DESCRIPTORS = 4096;

const CLOSE_SOCKETS = '3<&- 4<&- 5<&- 6<&- 7<&- 8<&-';

export interface MonitorCommand {
  /** Writes the guest's console to its stdout. */
  argv: string[];
  /** At most six, as in `Folder.spawn`. */
  sockets?: string[];
  /** A file for the monitor's stdin. */
  input?: string;
  /** A helper to run for as long as the monitor does. */
  beside?: string[];
  /** What to put before the whole command, as `withUplink` returns it. */
  within?(cgroupEntries: string[]): string[];
}

/**
 * The guest decides how much it and its monitor print, so only the end of its console is kept. The shell's end, however that comes,
 * closes `alive` and so takes the rest of the group with it.
 */
export async function spawnMonitor(
  { folder, spec, hardware }: Launch,
  command: MonitorCommand,
): Promise<void> {
  const { argv, sockets, input = '/dev/null', beside, within } = command;
  // The guest has its CPUs, and the devices' work is on top of that.
  const limits = {
    ...spec,
    flavor: undefined,
    cpus: hardware.cpus + 1,
    memBytes: hardware.memBytes + MONITOR_MEMORY,
  };
  const entries = folder.limit(surveyHost().cgroups, limits);
  folder.write(
    'run',
    `set -e
${joinCgroups(entries)}
ulimit -n ${MAX_DESCRIPTORS} 2>/dev/null || :
mkfifo alive
{ read -r _ <alive || kill -KILL 0; } ${CLOSE_SOCKETS} &
exec 9>alive
${beside ? `${shellWords(...beside)} 9>&- &` : ''}
${shellWords(...argv)} <${shellWords(input)} 9>&- 2>&1 | tail -c 16384 >console 9>&- ${CLOSE_SOCKETS}
`,
  );
  await folder.spawn([...(within?.(entries) ?? []), 'sh', 'run'], sockets);
}

/** By the kernel's last words. A guest that forges them changes only what its own renter is told. */
export function whyEnded(folder: Folder): LostReason {
  const lastWords = folder.read('console') ?? '';
  if (/Kernel panic.*memory/.test(lastWords) || folder.sawOomKill()) return 'OOMKilled';
  return /reboot: /.test(lastWords) ? 'GuestPoweroff' : 'VMMExited';
}

/** Why a VM did not come up, as far as its monitor or its console has said. */
export function lastComplaint(folder: Folder): string | undefined {
  const lines = (folder.read('console') ?? '').split(/\r?\n/).filter((line) => line.trim());
  const panic = lines.findIndex((line) => line.includes('Kernel panic'));
  const said = (panic < 0 ? lines : lines.slice(0, panic + 1)).slice(-3).join('; ');
  return (
    [folder.complaint(), said.replace(/[^ -~]/g, '').slice(0, 400)].filter(Boolean).join('; ') || undefined
  );
}
