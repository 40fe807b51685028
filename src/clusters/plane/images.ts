import { existsSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Cache } from '../../control/cache.ts';
import { type Clock, HOUR } from '../../host/clock.ts';
import type { Cluster } from '../../kinds/cluster.ts';

/** Removes the archives in `dir` that no cluster names, now and whenever that may change. The cache must be full. */
export function tidyImages(clusters: Cache<Cluster>, dir: string, clock: Clock): void {
  const withImages = clusters.index(({ spec }) => spec.preload.length > 0);
  function tidy(): void {
    if (!existsSync(dir)) return;
    const named = new Set(
      withImages(true).flatMap(({ spec }) => spec.preload.map(({ sha256 }) => `${sha256}.tar`)),
    );
    for (const name of readdirSync(dir)) {
      const file = join(dir, name);
      // Any other file is a copy under way, unless its command was killed.
      const unwanted = name.endsWith('.tar')
        ? !named.has(name)
        : (statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0) < clock.now() - HOUR;
      if (unwanted) rmSync(file, { force: true });
    }
  }
  tidy();
  clusters.listen((_, now, before) => {
    if (before && now?.metadata.generation !== before.metadata.generation) tidy();
  });
}
