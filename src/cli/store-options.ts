import { resolve } from 'node:path';
import type { Command } from 'commander';
import type { DaemonStatus } from '../client/daemon.ts';
import { EMBEDDED, IN_CLUSTER, type StoreChoice } from '../kinds/store-choice.ts';
import { badInput, needsRestart } from './failure.ts';

/** Adds the flags that say where the objects are kept. */
export function withStoreOptions(command: Command): Command {
  return command
    .optionsGroup('Where objects are kept:')
    .option(
      '--kubeconfig <file>',
      `on this Kubernetes API server, "${IN_CLUSTER}" on the pod's own, or "${EMBEDDED}" in the home`,
    )
    .option('--context <name>', 'the context of that file (default: as before, or its current one)');
}

/** The choice that those flags make. Undefined if there is nothing to change. */
export function storeChoiceOf(
  { kubeconfig: given, context }: Partial<StoreChoice>,
  running: DaemonStatus | undefined,
): StoreChoice | undefined {
  const isFile = given !== undefined && ![EMBEDDED, IN_CLUSTER].includes(given);
  if (context !== undefined && !isFile)
    throw badInput('--context names a context of a file', 'Give that too: --kubeconfig FILE');
  if (given === undefined) return undefined;
  if (given === '' || /^-$|^\/(dev|proc\/self)\/(fd\/|stdin)/.test(given))
    throw badInput(
      '--kubeconfig names no lasting file',
      'Give a path, which the daemon reads at each start.',
    );
  const kubeconfig = isFile ? resolve(given) : given;
  if (!running) return { kubeconfig, context };
  const now = running.kubernetes ?? { kubeconfig: EMBEDDED, context };
  if (now.kubeconfig === kubeconfig && now.context === (context ?? now.context)) return undefined;
  throw needsRestart('AlreadyRunning', 'the store cannot be changed while the daemon runs');
}

export function storeLines({ kubernetes }: DaemonStatus): string[] {
  return kubernetes ? [`Its objects are on the API server at ${kubernetes.url}.`] : [];
}
