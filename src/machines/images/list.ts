import { join } from 'node:path';
import { timestamp } from '../../host/clock.ts';
import { folderOf, imageOf, isUntouched, readManifest } from './cache.ts';
import { IMAGE_NAMES, type ImageName } from './names.ts';
import { bytesIn, modifiedAt, namesIn } from './usage.ts';

export interface StoredImage {
  name: ImageName;
  digest: string;
  /** A `Changed` one is hashed before its next use. A `Superseded` one is never used again. */
  state: 'Ready' | 'Changed' | 'Superseded';
  bytes: number;
  builtAt: string;
  usedAt: string;
  path: string;
}

/** What the cache holds, each name's newest first. */
export function listImages(names: readonly ImageName[] = IMAGE_NAMES): StoredImage[] {
  return names.flatMap((name) => {
    const manifest = readManifest(name);
    const current = typeof manifest === 'string' ? undefined : { ...manifest, ...imageOf(name, manifest) };
    const stored = namesIn(folderOf(name))
      .filter((digest) => /^[\da-f]{64}$/.test(digest))
      .map((digest): StoredImage => {
        const path = join(folderOf(name), digest);
        const isCurrent = digest === current?.digest;
        return {
          name,
          digest,
          state: isCurrent ? (isUntouched(current) ? 'Ready' : 'Changed') : 'Superseded',
          bytes: bytesIn(path),
          builtAt: isCurrent ? current.builtAt : timestamp(modifiedAt(join(path, 'disk'))),
          usedAt: timestamp(modifiedAt(path)),
          path,
        };
      });
    return stored.toSorted((a, b) => b.builtAt.localeCompare(a.builtAt));
  });
}
