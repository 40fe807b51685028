import { existsSync, readFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { HOUR } from '../../host/clock.ts';
import { messageOf } from '../../host/errors.ts';
import { listTemplates, MOST_TEMPLATES, TEMPLATE_MANIFEST } from '../vm/templates.ts';
import { draftOf, folderOf, manifestOf } from './cache.ts';
import { removeDraft } from './draft.ts';
import { listImages } from './list.ts';
import { FolderLock } from './lock.ts';
import { IMAGE_NAMES, type ImageName } from './names.ts';
import { bytesIn, modifiedAt, namesIn, surveyOpenFiles } from './usage.ts';

const DAY = 24 * HOUR;
const IMAGE_DAYS = 30;
const TEMPLATE_DAYS = 7;

export interface PruneOptions {
  /** Also what is recent and sound. */
  all?: boolean;
  dryRun?: boolean;
}

/** Something that was due to go, and what became of it. */
export interface Pruned {
  kind: 'image' | 'template' | 'draft' | 'log';
  path: string;
  outcome: 'Freed' | 'Kept' | 'Failed';
  reason: string;
  /** What was freed, or would be in a dry run. */
  bytes: number;
}

/** Bounds the cache's images and templates. It writes nothing, so it works on a full disk. */
export function pruneCache(options: PruneOptions = {}): Promise<Pruned[]> {
  return new Pruning(options).run();
}

class Pruning {
  readonly #options: PruneOptions;
  readonly #isOpen = surveyOpenFiles();
  readonly #pruned: Pruned[] = [];

  constructor(options: PruneOptions) {
    this.#options = options;
  }

  async run(): Promise<Pruned[]> {
    for (const name of IMAGE_NAMES.filter((each) => existsSync(folderOf(each)))) {
      await this.#images(name).catch((error: unknown) =>
        this.#leave('image', folderOf(name), 'Failed', messageOf(error)),
      );
    }
    await this.#templates();
    return this.#pruned;
  }

  async #images(name: ImageName): Promise<void> {
    const folder = folderOf(name);
    const lock = new FolderLock(folder);
    try {
      if (!(await lock.tryTake())) return this.#leave('image', folder, 'Kept', 'being built or checked');
      if (existsSync(draftOf(name)))
        await this.#remove('draft', draftOf(name), 'abandoned', () => removeDraft(name));
      for (const { state, path } of listImages([name])) {
        const reason = state === 'Superseded' ? 'superseded' : this.#unused(path, IMAGE_DAYS);
        if (!reason) continue;
        // The manifest goes first, or the image would seem damaged.
        await this.#remove('image', path, reason, () =>
          removeAll(state === 'Superseded' ? [path] : [manifestOf(name), path]),
        );
      }
      const manifests = namesIn(folder).flatMap((file) => (file.endsWith('.json') ? join(folder, file) : []));
      if (!this.#options.dryRun) await removeAll(manifests.filter((file) => file !== manifestOf(name)));
    } finally {
      lock.close();
    }
  }

  async #templates(): Promise<void> {
    const freed = (path: string) =>
      this.#pruned.some((each) => each.path === path && each.outcome === 'Freed');
    const digests = listImages().flatMap(({ digest, path }) => (freed(path) ? [] : digest));
    const { templates, abandoned } = listTemplates();
    for (const path of abandoned) await this.#remove('draft', path, 'abandoned', () => removeAll([path]));
    let kept = 0;
    for (const path of templates) {
      const record = join(path, TEMPLATE_MANIFEST);
      const reason = digests.includes(digestIn(record))
        ? (this.#unused(path, TEMPLATE_DAYS) ??
          (++kept > MOST_TEMPLATES ? `not among the ${MOST_TEMPLATES} last used` : undefined))
        : 'its image is gone';
      if (reason)
        await this.#remove('template', path, reason, () =>
          removeAll(existsSync(record) ? [record, path] : [path]),
        );
    }
  }

  #unused(path: string, days: number): string | undefined {
    if (Date.now() - modifiedAt(path) > days * DAY) return `unused for ${days} days`;
    return this.#options.all ? 'not in use' : undefined;
  }

  async #remove(
    kind: Pruned['kind'],
    path: string,
    reason: string,
    remove: () => Promise<void>,
  ): Promise<void> {
    // A guest would run on without the names, but nothing would be freed.
    if (this.#isOpen(path)) return this.#leave(kind, path, 'Kept', 'in use');
    const bytes = bytesIn(path);
    try {
      if (!this.#options.dryRun) await remove();
      this.#pruned.push({ kind, path, outcome: 'Freed', reason, bytes });
    } catch (error) {
      this.#leave(kind, path, 'Failed', messageOf(error));
    }
  }

  #leave(kind: Pruned['kind'], path: string, outcome: 'Kept' | 'Failed', reason: string): void {
    this.#pruned.push({ kind, path, outcome, reason, bytes: 0 });
  }
}

async function removeAll(paths: string[]): Promise<void> {
  for (const path of paths) await rm(path, { recursive: true, force: true });
}

function digestIn(record: string): string {
  try {
    return String((JSON.parse(readFileSync(record, 'utf8')) as { digest?: unknown }).digest);
  } catch {
    return '';
  }
}
