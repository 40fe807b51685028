import { rm } from 'node:fs/promises';
import { MINUTE } from '../../host/clock.ts';
import { codeOf } from '../../host/errors.ts';
import { run } from '../../host/install/source.ts';
import { SYSTEM_PATH } from '../common/host.ts';
import { draftOf } from './cache.ts';
import { UNSHARE } from './modes.ts';
import type { ImageName } from './names.ts';

/** Only for the holder of the image's lock. */
export async function removeDraft(name: ImageName): Promise<void> {
  try {
    await rm(draftOf(name), { recursive: true, force: true, maxRetries: 3 });
  } catch (error) {
    if (!/^(EACCES|EPERM)$/.test(codeOf(error) ?? '')) throw error;
    // Some of what a build in a user namespace leaves belongs to the user's subordinate ids.
    const options = { env: { PATH: SYSTEM_PATH }, signal: AbortSignal.timeout(5 * MINUTE) };
    await run('env', [...UNSHARE.becomeRoot, 'rm', '-rf', draftOf(name)], options).catch(() => {
      throw error;
    });
  }
}
