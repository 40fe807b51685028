// What a guest is given by the lot of its id, so that nothing has to be kept track of.
import { readFileSync } from 'node:fs';
import { sha256 } from '../../host/hash.ts';

/** Ranges that neither distributions nor systemd hand out. The second fits in a container with 65,536 uids. */
const SPARE_UIDS = [
  { first: 0x7000_0000, count: 0x0400_0000 },
  { first: 60_706, count: 478 },
] as const;

/** The uid and gid that root gives a guest. Two guests that drew the same would still share no namespace. */
export function spareUid(id: string): number {
  const mapped = readFileSync('/proc/self/uid_map', 'utf8').trim().split('\n');
  const fits = ({ first, count }: { first: number; count: number }) =>
    mapped.some((line) => {
      const [start = 0, , length = 0] = line.trim().split(/\s+/).map(Number);
      return start <= first && first + count <= start + length;
    });
  const { first, count } = SPARE_UIDS.find(fits) ?? SPARE_UIDS[1];
  return first + draw(id, count);
}

/** `count` of the CPUs that we may use, chosen by id so that guests spread over them. */
export function pickCpus(id: string, count: number): number[] {
  const ranges = readFileSync('/proc/self/status', 'utf8').match(/^Cpus_allowed_list:\s*(.*)/m)?.[1] ?? '0';
  const allowed = ranges.split(',').flatMap((range) => {
    const [first = 0, last = first] = range.split('-').map(Number);
    return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  });
  const start = draw(id, allowed.length);
  return [...allowed.slice(start), ...allowed.slice(0, start)].slice(0, Math.ceil(count));
}

function draw(id: string, below: number): number {
  return sha256(id).readUInt32BE() % below;
}
