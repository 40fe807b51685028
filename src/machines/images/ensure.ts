import { existsSync } from 'node:fs';
import { codeOf, hasReason, TenderError } from '../../host/errors.ts';
import { makeCacheFolder } from '../../host/install/ensure.ts';
import { SharedJob, type Waiter } from '../../host/install/shared-job.ts';
import type { Finding } from '../driver.ts';
import { build } from './build.ts';
import {
  damageOf,
  discard,
  folderOf,
  type Image,
  imageOf,
  isUntouched,
  noteUse,
  publish,
  readManifest,
} from './cache.ts';
import { removeDraft } from './draft.ts';
import { FolderLock } from './lock.ts';
import type { ImageName } from './names.ts';
import { surveyTools } from './tools.ts';
import { diskFull } from './transcript.ts';

export type { Image } from './cache.ts';
export { IMAGE_NAMES, type ImageName } from './names.ts';

export interface ImageOptions extends Waiter {
  /** Hash its files even if they look untouched. */
  verify?: boolean;
  /** Build it even if it is sound, from the mirror's newest packages. */
  force?: boolean;
}

const jobs = new Map<string, { job: SharedJob; result: { image?: Image } }>();

/** An image whose files match their hashes, after building it if need be. A cached one costs a few system calls. */
export async function ensureImage(name: ImageName, options: ImageOptions = {}): Promise<Image> {
  const { verify = false, force = false } = options;
  const cached = verify || force ? undefined : cachedImage(name);
  if (cached && isUntouched(cached)) return noteUse(cached);
  options.signal?.throwIfAborted();

  const key = JSON.stringify([folderOf(name), verify, force]);
  let shared = jobs.get(key);
  if (!shared?.job.running) {
    const result: { image?: Image } = {};
    const job = new SharedJob(async (waiter) => {
      result.image = await provide(name, { ...waiter, verify, force }).catch((error: unknown) => {
        waiter.signal.throwIfAborted();
        throw explain(name, error);
      });
    });
    jobs.set(key, (shared = { job, result }));
  }
  await shared.job.wait(options);
  return noteUse(shared.result.image as Image);
}

/** What building the image needs of this host. Nothing is `failed` if the image is there already. */
export async function checkImageTools(name: ImageName = 'base'): Promise<Finding[]> {
  const { findings } = await surveyTools(name);
  const image = cachedImage(name);
  if (!image || ![image.kernel, image.initrd, image.disk].every(existsSync)) return findings;
  return findings.map((finding) =>
    finding.status === 'failed'
      ? { ...finding, status: 'partial', detail: `the ${name} image is cached, but ${finding.detail}` }
      : finding,
  );
}

function cachedImage(name: ImageName): Image | undefined {
  const manifest = readManifest(name);
  return typeof manifest === 'string' ? undefined : imageOf(name, manifest);
}

async function provide(name: ImageName, options: Required<ImageOptions>): Promise<Image> {
  const { signal, onProgress, force } = options;
  makeCacheFolder(folderOf(name));
  const lock = new FolderLock(folderOf(name));
  try {
    if (!(await lock.tryTake())) {
      onProgress(`Waiting for another process that is building or checking the ${name} image`);
      await lock.take(signal);
    }
    const sound = force ? undefined : await soundImage(name, options);
    if (sound) {
      // A draft that is not ours to remove is in the way only of a build.
      await removeDraft(name).catch(() => {});
      return sound;
    }
    await removeDraft(name);
    try {
      const out = await build(name, lock, options);
      onProgress(`Building the ${name} image: hashing its files`);
      return await publish(name, out, signal);
    } finally {
      await removeDraft(name);
    }
  } finally {
    lock.close();
  }
}

async function soundImage(name: ImageName, options: Required<ImageOptions>): Promise<Image | undefined> {
  const { signal, onProgress, verify } = options;
  const rebuild = (damage: string) =>
    void onProgress(`The ${name} image is damaged, and will be built again: ${damage}`);
  const manifest = readManifest(name);
  if (manifest === 'Absent') return undefined;
  if (manifest === 'Unreadable') return rebuild('its manifest cannot be read');
  const image = imageOf(name, manifest);
  if (!verify && isUntouched(image)) return image;
  onProgress(`Checking the ${name} image against its hashes`);
  const damage = await damageOf(name, manifest, signal);
  if (!damage) return image;
  rebuild(damage);
  await discard(image);
  return undefined;
}

function explain(name: ImageName, cause: unknown): unknown {
  const [what, code = ''] = [`cannot build the ${name} image`, codeOf(cause)];
  const origin = hasReason(cause, 'BadCache') ? codeOf(cause.cause) : code;
  if (origin === 'ENOSPC' || origin === 'EDQUOT') return diskFull(what);
  if (!/^(EACCES|EPERM|EROFS|ENOTDIR|EEXIST)$/.test(code)) return cause;
  return new TenderError('BadCache', `${what}: cannot write in ${folderOf(name)}: ${code}`, {
    next: 'Set TENDER_CACHE to a folder of your own.',
    cause,
  });
}
