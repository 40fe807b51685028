import { hasReason, TenderError } from '../host/errors.ts';
import type { ComputeContract, ContractSpecInput } from '../kinds/compute-contract.ts';
import { expectMachine, isOver } from '../kinds/contract-phase.ts';
import { USUAL_GRACE_SECONDS } from '../kinds/lease-terms.ts';
import { CONTRACT_FINALIZER, SESSION_ANNOTATION } from '../kinds/names.ts';
import { bundleOf, RENTAL_BUNDLES, type SecretFile } from '../kinds/secret-bundle.ts';
import { loadSsh } from '../requester/log-in.ts';
import { Api, type ClientOptions } from './api.ts';
import { type OnProgress, releaseContract, untilHeld } from './contracts.ts';
import { contractNamed } from './entries.ts';
import { Machine } from './machine.ts';
import { contractsOf } from './objects.ts';
import { openSession, type Session } from './session.ts';

type Template = Omit<ContractSpecInput, 'release' | 'releaseRequestedAt' | 'extendTo'>;

export interface RentOptions extends ClientOptions, Template {
  /** The contract's name. Default: a random one. The name of a finished contract can be used again. */
  name?: string;
  /** Keep the machine after this process has ended, until it is released or expires. */
  hold?: boolean;
  /** Private files by their paths in the guest. They are there before the user data runs, and leave the vault when the contract ends. */
  secrets?: Record<string, string | Uint8Array>;
  /** Gives up on the rental. Whatever had been rented by then is released. */
  signal?: AbortSignal;
  onProgress?: OnProgress;
}

/**
 * Rents a machine, and resolves once its user data has run. Unless held, it ends with this process.
 *
 *     const machine = await rent({ cpus: 2, mem: '2G' });
 *     const { stdout } = await machine.exec(['uname', '-a']);
 *     await machine.release();
 */
export async function rent(options: RentOptions = {}): Promise<Machine> {
  return rentThrough(new Api(options), options);
}

/** A machine that is already rented, by the name of its contract or as INFRA/ENTRY. Waits if it is still on its way. */
export async function getMachine(name: string, options: ClientOptions = {}): Promise<Machine> {
  return machineNamed(new Api(options), name);
}

export async function machineNamed(api: Api, name: string, onProgress?: OnProgress): Promise<Machine> {
  const contract = await contractNamed(api, name);
  expectMachine(contract);
  return new Machine(api, await untilHeld(api, contract, { onProgress }));
}

export async function rentThrough(api: Api, options: RentOptions): Promise<Machine> {
  const { home: _home, workspace: _workspace, name, hold, signal, onProgress, secrets, ...spec } = options;
  if (secrets && spec.secretsRef)
    throw new TenderError('Invalid', 'both secrets and secretsRef were given', { next: 'Give one of them.' });
  if (!hold) spec.graceSeconds ??= USUAL_GRACE_SECONDS;
  else if (spec.graceSeconds !== undefined)
    throw new TenderError('Invalid', 'a held machine lasts its whole time, and has no grace', {
      next: 'Give a hold or a grace, not both.',
    });
  const files = secrets && bundleOf(Object.entries(secrets));
  // Even a machine that is to be held ends with its client until the client has been given it.
  const session = await openSession(api);
  try {
    signal?.throwIfAborted();
    const chosen = name ?? `run-${session.id.slice(0, 6)}`;
    if (files) spec.secretsRef = { path: `${RENTAL_BUNDLES}${chosen}/${session.id}` };
    const created = await createContract(api, chosen, spec, session);
    void loadSsh();
    // Side by side, so that a deposit which waits for the vault shows as the contract's waiting.
    const over = new AbortController();
    const either = AbortSignal.any([over.signal, ...(signal ? [signal] : [])]);
    const [contract] = await Promise.all([
      untilHeld(api, created, { onProgress, signal: either }),
      files && deposit(api, created, files, either),
    ]).catch(async (error: unknown) => {
      over.abort();
      if (signal?.aborted) await releaseContract(api, created, onProgress);
      throw error;
    });
    if (!hold) return new Machine(api, contract, session);
    const metadata = { uid: contract.metadata.uid, annotations: { [SESSION_ANNOTATION]: null } };
    const held = await contractsOf(api).patch(contract.metadata.name, { metadata });
    session.close();
    return new Machine(api, held);
  } catch (error) {
    session.close();
    throw error;
  }
}

async function deposit(
  api: Api,
  { metadata }: ComputeContract,
  body: SecretFile[],
  signal: AbortSignal,
): Promise<void> {
  await api.json(`${api.local('contracts', metadata.name, 'secrets')}?uid=${metadata.uid}`, {
    method: 'PUT',
    body,
    signal,
  });
}

async function createContract(
  api: Api,
  name: string,
  spec: Template,
  session: Session,
): Promise<ComputeContract> {
  const contracts = contractsOf(api);
  const metadata = {
    name,
    annotations: { [SESSION_ANNOTATION]: session.id },
    finalizers: [CONTRACT_FINALIZER],
  };
  for (;;) {
    try {
      return await contracts.create({ metadata, spec });
    } catch (error) {
      if (!hasReason(error, 'AlreadyExists')) throw error;
    }
    const other = await contracts.find(name);
    // It is ours if the daemon died before it could answer, and the call was repeated.
    if (other?.metadata.annotations?.[SESSION_ANNOTATION] === session.id) return other;
    if (other && !isOver(other) && !other.spec.abandon) {
      throw new TenderError(
        'NameInUse',
        `the name "${name}" is taken by a contract that is ${other.status.phase}`,
        {
          next: `Use that machine (tender ssh ${name}), give it back (tender release ${name}), or pick another name.`,
        },
      );
    }
    if (other) await contracts.delete(other);
  }
}
