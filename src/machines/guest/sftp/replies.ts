import type { Stats } from 'node:fs';
import { codeOf, messageOf } from '../../../host/errors.ts';
import { sized, uint32 } from '../../../host/ssh-wire.ts';
import { describe, encodeAttributes, NO_ATTRIBUTES } from './attributes.ts';

export interface Reply {
  type: number;
  body: Buffer[];
}

const FAILURE = 4;
const STATUS_OF_ERROR: Record<string, number> = {
  ENOENT: 2,
  ENOTDIR: 2,
  ELOOP: 2,
  EACCES: 3,
  EPERM: 3,
  EROFS: 3,
};

function status(code: number, message: string): Reply {
  return { type: 101, body: [uint32(code), sized(message), sized('en')] };
}

export const OK = status(0, 'Success');
export const END = status(1, 'End of file');
export const UNSUPPORTED = status(8, 'Operation unsupported');

export function failure(error: unknown): Reply {
  return status(STATUS_OF_ERROR[codeOf(error) ?? ''] ?? FAILURE, messageOf(error));
}

export function handle(name: string): Reply {
  return { type: 102, body: [sized(name)] };
}

export function data(bytes: Buffer): Reply {
  return { type: 103, body: [sized(bytes)] };
}

export function names(entries: { name: Buffer; stats?: Stats }[]): Reply {
  const encoded = entries.flatMap(({ name, stats }) => [
    sized(name),
    sized(stats ? describe(stats) : '', name),
    stats ? encodeAttributes(stats) : NO_ATTRIBUTES,
  ]);
  return { type: 104, body: [uint32(entries.length), ...encoded] };
}

export function attributes(stats: Stats): Reply {
  return { type: 105, body: [encodeAttributes(stats)] };
}
