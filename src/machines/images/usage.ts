// What files take up, and who has them open. Both are looked at while others change them, so nothing here throws.
import { lstatSync, readdirSync, readlinkSync, realpathSync } from 'node:fs';
import { join } from 'node:path';

export function namesIn(folder: string): string[] {
  return attempt(() => readdirSync(folder)) ?? [];
}

/** The disk space of a file or a folder, without its holes. */
export function bytesIn(path: string): number {
  const stats = attempt(() => lstatSync(path));
  const inside = stats?.isDirectory() ? namesIn(path) : [];
  return inside.reduce((sum, name) => sum + bytesIn(join(path, name)), (stats?.blocks ?? 0) * 512);
}

export function modifiedAt(path: string): number {
  return attempt(() => lstatSync(path).mtimeMs) ?? 0;
}

/** Tells whether any process that we can see had a file in a folder open, as of this call. */
export function surveyOpenFiles(): (folder: string) => boolean {
  const files = namesIn('/proc')
    .filter((pid) => /^\d+$/.test(pid))
    .flatMap((pid) =>
      namesIn(`/proc/${pid}/fd`).map((fd) => attempt(() => readlinkSync(`/proc/${pid}/fd/${fd}`))),
    );
  return (folder) => {
    const prefix = `${attempt(() => realpathSync(folder)) ?? folder}/`;
    return files.some((file) => file?.startsWith(prefix));
  };
}

function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
