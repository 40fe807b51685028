// In place of node:crypto, for all of src/: whatever is random comes from the seed.
import { ambient } from '../world/ambient.ts';

export * from 'node:crypto';

export const randomBytes = (count) => ambient.random.bytes(count);

export const randomInt = (from, to) =>
  to === undefined ? ambient.random.int(0, from - 1) : ambient.random.int(from, to - 1);

export const randomUUID = () =>
  randomBytes(15)
    .toString('hex')
    .replace(/(.{8})(.{4})(.{3})(.{3})/, '$1-$2-4$3-8$4-');

/** For ssh keys, with which nothing signs here. */
export function generateKeyPairSync() {
  const [x, d] = [randomBytes(32).toString('base64url'), randomBytes(32).toString('base64url')];
  return { privateKey: { export: () => ({ x, d }) } };
}
