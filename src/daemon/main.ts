import { readdirSync } from 'node:fs';
import { finishRestore } from '../backup/placing.ts';
import { hasReason, messageOf, TenderError } from '../host/errors.ts';
import { Home } from '../host/home.ts';
import { shellWords } from '../host/shell.ts';
import type { StartReport } from '../kinds/local-api.ts';
import { claimHome } from './lock.ts';

/** The spawner may have been killed meanwhile, which is no reason to stop. */
function report(outcome: StartReport): Promise<unknown> {
  return new Promise((resolve) => (process.send ? process.send(outcome, resolve) : resolve(undefined)));
}

/** The machines' folder stays, so that the next daemon finds the guests that nothing answers for, and ends them. */
function freshStart({ dir }: Home): string {
  const state = readdirSync(dir).filter((name) =>
    /^(store\.db(-wal|-shm)?|vault(\.json)?|components|market\.json)$/.test(name),
  );
  const command = `(cd ${shellWords(dir)} && mv ${state.join(' ')} "$(mktemp -d damaged.XXXXXX)")`;
  return `Nothing was changed. Go back to a backup with "tender restore --replace FILE", or start afresh, which ends any machines still running: ${command}`;
}

function jsonArgument<T>(flag: string): T | undefined {
  const text = process.argv.find((each) => each.startsWith(flag))?.slice(flag.length);
  return text === undefined ? undefined : (JSON.parse(text) as T);
}

async function main(): Promise<void> {
  const home = new Home();
  try {
    home.prepare();
    const claimed = await claimHome(home);
    if (claimed) finishRestore(home);
    // Loaded only now, so that those who lose the race for the home cost next to nothing.
    if (claimed)
      await (
        await import('./daemon.ts')
      ).runDaemon(home, {
        foreground: process.argv.includes('--foreground'),
        storeChoice: jsonArgument('--store='),
        vaultWish: jsonArgument('--vault='),
      });
    await report({ ready: true });
    if (!claimed) process.exit(0);
  } catch (error) {
    const { reason = 'InternalError', next = 'See more with: tender logs' } =
      error instanceof TenderError ? error : {};
    if (!(error instanceof TenderError)) console.error(error);
    const damaged = hasReason(error, 'CorruptDatabase', 'VaultKey');
    await report({
      ready: false,
      reason,
      message: messageOf(error),
      next: damaged ? freshStart(home) : next,
    });
    process.exit(1);
  }
}

void main();
