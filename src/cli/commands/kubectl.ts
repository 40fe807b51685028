import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Api } from '../../client/api.ts';
import { exitCodeFor } from '../../host/signals.ts';
import { action, command } from '../command.ts';
import { OWN_FAILURE } from '../failure.ts';
import { ensureInstalled } from '../programs.ts';

export const kubectl = command('kubectl', 'Run kubectl, which is installed first if it is missing', {
  "List a cluster's pods": 'tender kubectl -- --kubeconfig demo.kubeconfig get pods -A',
})
  .argument('[arguments...]', 'for kubectl, after "--"')
  .action(action(run, OWN_FAILURE));

async function run(_: Api, args: string[]): Promise<number> {
  const child = spawn(await ensureInstalled('kubectl'), args, { stdio: 'inherit' });
  // The terminal sends Ctrl-C to kubectl too, which decides what it means.
  process.on('SIGINT', () => {}).on('SIGTERM', () => child.kill());
  const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
  return code ?? exitCodeFor(signal);
}
