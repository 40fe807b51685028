import { spawn } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { TenderError } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import { packageFile } from '../host/package.ts';
import { STOP_SIGNALS } from '../host/signals.ts';
import type { StartReport } from '../kinds/local-api.ts';

// Together these keep 35 MiB off an idle daemon, at no cost in speed that can be measured.
const SMALL_NURSERY = '--max-semi-space-size=2';
const ONE_ARENA = { MALLOC_ARENA_MAX: '1' };

/**
 * Starts a daemon for the home, and resolves when one serves it: this one, or another that got there first.
 * In the foreground it shares our terminal, and `exited` resolves to its exit code.
 */
export async function startDaemon(
  home: Home,
  foreground = false,
  args: string[] = [],
): Promise<{ exited: Promise<number> }> {
  home.prepare();
  const log = openSync(home.path('daemon.log'), 'a', 0o600);
  const output = foreground ? 'inherit' : log;
  const daemon = spawn(
    process.execPath,
    [SMALL_NURSERY, packageFile('dist/daemon.cjs'), ...(foreground ? ['--foreground'] : []), ...args],
    {
      cwd: '/',
      detached: !foreground,
      env: { ...ONE_ARENA, ...process.env, TENDER_HOME: home.dir },
      stdio: ['ignore', output, output, 'ipc'],
    },
  );
  closeSync(log);

  const exited = new Promise<number>((resolve) => daemon.once('close', (code) => resolve(code ?? 1)));
  const report = await new Promise<StartReport | undefined>((resolve, reject) => {
    daemon.once('message', resolve).once('error', reject).once('disconnect', resolve);
  });
  if (!report) {
    throw new TenderError('DaemonDied', 'the daemon ended while it was starting', {
      next: 'See why with: tender logs',
    });
  }
  if (foreground) {
    for (const signal of STOP_SIGNALS) process.on(signal, () => daemon.kill(signal));
  } else {
    if (daemon.connected) daemon.disconnect();
    daemon.unref();
  }
  if (!report.ready) throw new TenderError(report.reason, report.message, { next: report.next });
  return { exited };
}
