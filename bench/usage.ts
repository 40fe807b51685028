// What running processes have used, as the kernel counts it.
import { readFileSync } from 'node:fs';

/** V8 compacts its heap once, about twenty seconds after the last work. */
export const SETTLE_SECONDS = 30;

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

export function residentMiB(...pids: number[]): number {
  const kib = (pid: number) =>
    Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]);
  return sum(pids.map(kib)) / 1024;
}

/** User and system time of all threads, which the kernel counts in hundredths of a second. */
export function cpuMs(...pids: number[]): number {
  const ticks = (pid: number) =>
    readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]?.split(' ').slice(11, 13);
  return 10 * sum(pids.flatMap(ticks).map(Number));
}
