import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { SECOND } from '../../host/clock.ts';
import { messageOf } from '../../host/errors.ts';
import { MiB } from '../../kinds/quantity.ts';
import { Folder } from '../common/folder.ts';
import { SYSTEM_PATH } from '../common/host.ts';
import { Api } from './api.ts';
import { API_SOCKET, inJail, makeJail } from './jail.ts';
import type { Programs } from './programs.ts';
import { addKernel, FILES, quieten, start } from './requests.ts';

/**
 * Boots a kernel with no disk, in a jail. Resolves with what went wrong, unless it gets as far as looking for its
 * root. Where KVM is broken there may be no error, only a guest that never gets there.
 */
export async function probeBoot(
  programs: Programs,
  kernel: string,
  deadline: number,
): Promise<string | undefined> {
  const folder = new Folder(mkdtempSync(join(tmpdir(), 'tender-probe-')));
  try {
    const jailed = makeJail(folder, programs, 'probe', { [FILES.kernel]: kernel });
    // `timeout` ends its whole process group, and does so even if we have died.
    const child = spawn(
      'timeout',
      ['--signal=KILL', String(deadline / SECOND), 'unshare', '--net', ...jailed],
      {
        cwd: folder.dir,
        env: { PATH: SYSTEM_PATH },
        stdio: ['ignore', 'pipe', 'pipe'],
      },
    );
    await once(child, 'spawn');
    const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
    const isRunning = () => child.exitCode === null && child.signalCode === null;
    const refusal = await boot(new Api(inJail(folder, API_SOCKET), isRunning)).catch(messageOf);
    if (refusal && isRunning()) child.kill('SIGALRM');
    const [console, complaint] = await ended;
    if (console.includes('Unable to mount root fs')) return undefined;
    if (!refusal && child.signalCode) return `it was still not up after ${deadline / SECOND} s`;
    return [lastLine(complaint || console), refusal].filter(Boolean).join('; ') || 'Firecracker ended early';
  } finally {
    rmSync(folder.dir, { recursive: true, force: true });
  }
}

async function boot(api: Api): Promise<void> {
  await quieten(api);
  await addKernel(api, { cpus: 1, memBytes: 256 * MiB });
  await start(api);
}

function lastLine(output: string): string | undefined {
  return output
    .trim()
    .split('\n')
    .at(-1)
    ?.replaceAll(/[^ -~]/g, '')
    .slice(0, 400);
}
