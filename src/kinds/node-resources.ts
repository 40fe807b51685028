import { GiB, MiB, type Size } from './quantity.ts';

export const SMALLEST: Size = { cpus: 1, mem: GiB, disk: 10 * GiB };

export const MAX_PODS = 110;

/** What a node keeps from its pods, for its own programs and images. */
export const RESERVED = { millicores: 50, mem: 256 * MiB, disk: 256 * MiB } as const;

/** The part of a disk that its filesystem may use for bookkeeping. */
const FILESYSTEM_SHARE = 0.03;

/**
 * What pods can request on a node that was rented with `cpus`, and with `mem` and `disk` in bytes.
 * The result's `cpu` is in millicores. The real node never reports less.
 */
export function allocatableOf({ cpus, mem, disk }: Size): { cpu: number; mem: number; disk: number } {
  return {
    cpu: cpus * 1000 - RESERVED.millicores,
    mem: Math.max(0, Math.floor(mem / MiB) * MiB - RESERVED.mem),
    disk: Math.max(0, Math.floor(disk * (1 - FILESYSTEM_SHARE)) - RESERVED.disk),
  };
}
