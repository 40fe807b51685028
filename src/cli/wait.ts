import type { Api } from '../client/api.ts';
import { isInfra } from '../client/entries.ts';
import { contractsOf, type Objects } from '../client/objects.ts';
import { arrivalOf, isCurrent, type Observed } from '../client/readiness.ts';
import { TenderError } from '../host/errors.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import type { AnyInfra } from '../kinds/infra.ts';
import { commandIn } from './advice.ts';
import { describeEntry } from './entries.ts';
import { linesOf, note, print } from './output.ts';
import { Progress } from './progress.ts';

/** As commands take it: `infra/web`. */
export function labelOf({ kind, metadata }: Observed): string {
  return `${kind.toLowerCase()}/${metadata.name}`;
}

/** Shows progress until the object is what its spec asks, and resolves to the name of that state. Throws if it never will be. */
export async function untilArrived(
  api: Api,
  objects: Objects,
  applied: Observed,
  timeout: AbortSignal,
): Promise<string> {
  const label = labelOf(applied);
  const why = `See more with: ${commandIn(applied.metadata.namespace, `why ${label}`)}`;
  const progress = new Progress();
  const shown = new Map<string, string>();
  const printed = new Set<string>();
  let waitingFor: string | undefined;
  try {
    for await (const state of objects.followFrom(applied, timeout)) {
      if (isInfra(state) && isCurrent(state)) showEntries(state, shown, progress);
      await showOutputs(api, state, printed);
      const arrival = arrivalOf(state);
      if (typeof arrival === 'string') return arrival;
      if (arrival)
        throw new TenderError('NotReady', `${label}: ${arrival.message}`, { next: arrival.next ?? why });
      waitingFor = waitOf(state);
      progress.waiting(waitingFor && `${label}: ${waitingFor}`);
    }
  } catch (error) {
    if (!timeout.aborted) throw error;
    throw new TenderError('Timeout', `${label} is not ready in time${waitingFor ? `: ${waitingFor}` : ''}`, {
      next: `It stays applied, and Tender keeps at it. ${why}`,
    });
  } finally {
    progress.settle();
  }
  throw new TenderError('NotFound', `${label} was deleted before it was ready`);
}

function showEntries({ metadata, status }: AnyInfra, shown: Map<string, string>, progress: Progress): void {
  for (const { name, phase } of status.contracts ?? []) {
    if (shown.get(name) !== phase) progress.done(`${metadata.name}/${name} is ${phase}`);
    shown.set(name, phase);
  }
}

/** Prints what each sandbox of the object printed, once. */
async function showOutputs(api: Api, object: Observed, printed: Set<string>): Promise<void> {
  const { kind, metadata } = object;
  const names = isInfra(object)
    ? (object.status.contracts ?? []).flatMap(
        ({ sandbox, computeContract }) => (sandbox && computeContract) ?? [],
      )
    : kind === 'ComputeContract' && (object as ComputeContract).status.contract?.sandbox
      ? [metadata.name]
      : [];
  for (const name of names.filter((each) => !printed.has(each))) {
    printed.add(name);
    const contract = await contractsOf(api, metadata.namespace).find(name);
    const { stdout = '', stderr = '' } = contract?.status.contract?.sandbox ?? {};
    print(...linesOf(stdout));
    note(...linesOf(stderr));
  }
}

function waitOf(object: Observed): string | undefined {
  const entries = isInfra(object) ? (object.status.contracts ?? []) : [];
  const moving = entries.filter(({ phase }) => ['Requesting', 'Releasing', 'Failed'].includes(phase));
  // One that waits for a person matters most.
  const entry = moving.find(({ next }) => next) ?? moving[0];
  return entry ? describeEntry(entry) : object.status?.message;
}
