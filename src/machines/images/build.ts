import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, readdir, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { HOUR } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import { ensureProgram } from '../../host/install/ensure.ts';
import type { Waiter } from '../../host/install/shared-job.ts';
import { SYSTEM_PATH } from '../common/host.ts';
import { draftOf } from './cache.ts';
import { cpio } from './cpio.ts';
import type { FolderLock } from './lock.ts';
import type { Mode } from './modes.ts';
import type { ImageName } from './names.ts';
import { RECIPES } from './recipes.ts';
import { BUILD, DEBIAN_MIRROR } from './script.ts';
import { surveyTools } from './tools.ts';
import { Transcript } from './transcript.ts';

const TIME_LIMIT = HOUR;

/**
 * Runs its arguments until they end or its stdin closes, as it does however Tender dies, and then cleans up. It holds
 * the lock meanwhile. It stays outside the build's mount namespace, so that `rm` cannot meet a mount.
 */
const SUPERVISE = `
trap : PIPE
exec 4<&0 2>&1
setsid "$@" 3<&- 4<&- &
build=$!
{ read -r _ <&4; kill -KILL $build -$build; } >/dev/null 2>&1 3<&- &
watcher=$!
wait $build
status=$?
exec >/dev/null 2>&1
kill -KILL $watcher -$build
[ $status = 0 ] && rubbish=$WORK || rubbish=$DRAFT
rm -rf --one-file-system "$rubbish" || { sleep 1; rm -rf --one-file-system "$rubbish"; }
exit $status
`;

/** Builds an image in its draft, and resolves to the folder there that holds its files. */
export async function build(name: ImageName, lock: FolderLock, waiter: Required<Waiter>): Promise<string> {
  const mirror = chosenMirror();
  const mode = await readyMode(name);
  const { packages, programs, customize } = RECIPES[name];
  const draft = draftOf(name);
  const [work, out] = [join(draft, 'work'), join(draft, 'out')];
  const paths = await Promise.all(programs.map((program) => ensureProgram(program, waiter)));
  await mkdir(out, { recursive: true });
  // Other users must not reach the new root's setuid programs.
  await mkdir(work, { mode: 0o700 });
  await mkdir(join(work, 'programs'));
  for (const [index, path] of paths.entries())
    await symlink(path, join(work, 'programs', programs[index] ?? ''));

  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([key]) => /^(https?|no)_proxy$/.test(key))),
    PATH: SYSTEM_PATH,
    TMPDIR: work,
    DRAFT: draft,
    WORK: work,
    OUT: out,
    MODE: mode.flags,
    MIRROR: mirror,
    PACKAGES: packages.join(','),
    CUSTOMIZE: customize,
  };
  const transcript = new Transcript((step) => waiter.onProgress(`Building the ${name} image: ${step}`));
  const limit = AbortSignal.timeout(TIME_LIMIT);
  const succeeded = await supervise(mode, env, lock, transcript, AbortSignal.any([waiter.signal, limit]));
  waiter.signal.throwIfAborted();
  if (limit.aborted) {
    throw new TenderError('BuildFailed', `the ${name} image was not built within an hour`, {
      next: 'Set TENDER_DEBIAN_MIRROR to a faster mirror.',
    });
  }
  if (!succeeded) throw transcript.failure(`cannot build the ${name} image`, mirror);
  await packInitrd(out);
  return out;
}

function chosenMirror(): string {
  const mirror = (process.env.TENDER_DEBIAN_MIRROR || DEBIAN_MIRROR).replace(/\/+$/, '');
  if (/^https?:\/\/[^\s#/]+\/[^\s#]+$/.test(mirror) && URL.canParse(mirror)) return mirror;
  throw new TenderError('BadSetting', 'TENDER_DEBIAN_MIRROR is not the URL of a mirror', {
    next: `Give one like ${DEBIAN_MIRROR}, or run: unset TENDER_DEBIAN_MIRROR`,
  });
}

async function readyMode(name: ImageName): Promise<Mode> {
  const { findings, mode } = await surveyTools(name);
  const failed = findings.filter(({ status }) => status === 'failed');
  if (mode && failed.length === 0) return mode;
  const [details, fixes] = [failed.map(({ detail }) => detail), failed.map(({ fix }) => fix)];
  throw new TenderError('HostUnfit', `cannot build the ${name} image: ${details.join('; ')}`, {
    next: fixes.join(' ; '),
  });
}

/** Whether the build succeeded. It has ended, and cleaned up, by then. */
async function supervise(
  { becomeRoot, isolate }: Mode,
  env: NodeJS.ProcessEnv,
  lock: FolderLock,
  transcript: Transcript,
  signal: AbortSignal,
): Promise<boolean> {
  if (signal.aborted) return false;
  const argv = [...becomeRoot, 'sh', '-c', SUPERVISE, 'tender-image', ...isolate, 'sh', '-c', BUILD];
  // Detached, since a terminal's Ctrl-C would end the supervisor too.
  const child = spawn('env', argv, {
    cwd: '/',
    env,
    detached: true,
    stdio: ['pipe', 'pipe', 'pipe', lock.fd],
  });
  for (const input of [child.stdout, child.stderr]) {
    if (!input) continue;
    createInterface({ input }).on('line', (line) => {
      if (process.env.TENDER_DEBUG) console.error(line);
      transcript.read(line);
    });
  }
  const stop = () => child.stdin?.destroy();
  signal.addEventListener('abort', stop);
  const [code] = await once(child, 'close').finally(() => signal.removeEventListener('abort', stop));
  return code === 0;
}

async function packInitrd(out: string): Promise<void> {
  const parts = join(out, 'parts');
  const modules = (await readdir(join(parts, 'modules'))).toSorted().map(async (file) => {
    const path = `modules/${file}`;
    return { path, mode: 0o644, content: await readFile(join(parts, path)) };
  });
  const archive = cpio([
    { path: 'bin', mode: 0o755 },
    { path: 'bin/busybox', mode: 0o755, content: await readFile(join(parts, 'busybox')) },
    { path: 'modules', mode: 0o755 },
    ...(await Promise.all(modules)),
  ]);
  await writeFile(join(out, 'initrd'), archive);
  await rm(parts, { recursive: true });
}
