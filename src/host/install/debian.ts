import { mkdir, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { findProgram } from '../programs.ts';
import type { Bundle } from './catalog.ts';
import { run, type Source } from './source.ts';

/** Unpacks a package without installing it, which needs no root and starts no service. */
export function debianSource({ debian: name }: Bundle): Source | undefined {
  const [apt, dpkg] = [findProgram('apt-get'), findProgram('dpkg-deb')];
  if (!name || !apt || !dpkg) return undefined;
  return {
    name: `the system's package ${name}`,
    async fetch({ work, signal, onProgress }) {
      const options = { cwd: work, signal };
      try {
        await run(apt, ['download', '-qq', name], options);
      } catch {
        // The system's lists are empty or stale, and only root may renew them.
        signal.throwIfAborted();
        onProgress('Fetching the list of system packages');
        await mkdir(join(work, 'lists', 'partial'), { recursive: true });
        const own = ['-o', `Dir::State::Lists=${join(work, 'lists')}`, '-o', `Dir::Cache=${work}`];
        await run(apt, [...own, 'update', '-qq'], options);
        await run(apt, [...own, 'download', '-qq', name], options);
      }
      const archives = (await readdir(work)).filter((file) => file.endsWith('.deb'));
      for (const archive of archives) await run(dpkg, ['-x', archive, 'root'], options);
      return ['usr/bin', 'usr/sbin', 'usr/lib/cni'].map((folder) => join(work, 'root', folder));
    },
  };
}
