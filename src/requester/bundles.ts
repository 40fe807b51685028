import type { Cache } from '../control/cache.ts';
import { WorkQueue } from '../control/work-queue.ts';
import { MINUTE } from '../host/clock.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished } from '../kinds/contract-phase.ts';
import type { Explanation, SecretRef } from '../kinds/fields.ts';
import { DEFAULT_WORKSPACE } from '../kinds/names.ts';
import {
  BUNDLE_KEY,
  isReserved,
  parseBundle,
  RENTAL_BUNDLES,
  type SecretFile,
} from '../kinds/secret-bundle.ts';
import type { RequesterOptions } from './context.ts';

const ORPHAN_CHECK = MINUTE;

/** Why this contract can never have the secrets that it names, if that is so. */
export function forbiddenSecrets(contract: ComputeContract): Explanation | undefined {
  const { metadata, spec } = contract;
  if (!spec.secretsRef) return undefined;
  if (spec.computeKind !== 'vm')
    return {
      reason: 'SecretsUnsupported',
      message: 'a sandbox takes no secrets',
      next: 'Remove secretsRef.',
    };
  const { path } = spec.secretsRef;
  if (!isReserved(path) || rentalPathOf(contract) || path === `contracts/${metadata.name}/bundle`)
    return undefined;
  return {
    reason: 'SecretReserved',
    message: `${path} is kept for Tender's own secrets`,
    next: 'Point secretsRef at a secret of yours. To see them: tender secret list',
  };
}

/** Where the contract's bundle is, if it is one that ends with the contract. */
function rentalPathOf({ metadata, spec }: ComputeContract): string | undefined {
  const path = spec.secretsRef?.path;
  return path?.startsWith(`${RENTAL_BUNDLES}${metadata.name}/`) ? path : undefined;
}

/** The files that contracts have waiting for their guests in the vault. */
export class Bundles {
  readonly #options: RequesterOptions;
  /** The paths of deposits. A contract can go before it has its finalizer, or finish while its bundle is being stored. */
  readonly #deposits: WorkQueue;

  constructor(options: RequesterOptions) {
    this.#options = options;
    this.#deposits = new WorkQueue(options.runtime.clock, 1, async (path) =>
      (await this.#removeIfOrphaned(path)) ? undefined : ORPHAN_CHECK,
    );
  }

  /** From now on removes each deposit that outlives its contract. Returns a function that ends that. */
  tend(contracts: Cache<ComputeContract>): () => Promise<void> {
    contracts.listen((_, now, before) => {
      const path = before && !isFinished(before) && rentalPathOf(before);
      if (path && now?.metadata.uid !== before.metadata.uid) this.#deposits.add(path);
    });
    this.#deposits.open();
    return () => this.#deposits.close();
  }

  /** The contract's files, or why there are none yet. */
  async read(contract: ComputeContract): Promise<{ files?: SecretFile[]; problem?: Explanation }> {
    const ref = contract.spec.secretsRef;
    if (!ref) return {};
    const problem = forbiddenSecrets(contract);
    if (problem) return { problem };
    const text = await this.#options.secrets.get(placeOf(ref));
    const next = isReserved(ref.path) ? undefined : `Set it with: ${setCommand(contract, ref)}`;
    if (text === undefined)
      return { problem: { reason: 'SecretMissing', message: `waiting for the secret ${ref.path}`, next } };
    try {
      return { files: parseBundle(text) };
    } catch (error) {
      if (!hasReason(error, 'Invalid')) throw error;
      return { problem: { reason: 'SecretMalformed', message: `at ${ref.path}, ${error.message}`, next } };
    }
  }

  /** Stores a bundle that ends with the contract. The contract comes first, so that something answers for it. */
  async deposit(contract: ComputeContract, files: SecretFile[]): Promise<void> {
    const path = rentalPathOf(contract);
    if (!path) throw new TenderError('BadRequest', 'the contract expects no secrets from its client');
    try {
      await this.#options.secrets.put({ path, key: BUNDLE_KEY }, JSON.stringify(files));
      await this.#removeIfOrphaned(path);
    } finally {
      // A write that failed may have been made all the same.
      this.#deposits.add(path);
    }
  }

  async discard(contract: ComputeContract): Promise<void> {
    const path = rentalPathOf(contract);
    if (path) await this.#options.secrets.remove(path);
  }

  /** Removes the bundles of contracts that ended while no requester ran, or in a race with a crash. */
  async sweep(): Promise<void> {
    for (const { path } of await this.#options.secrets.list(RENTAL_BUNDLES))
      if (!(await this.#removeIfOrphaned(path))) this.#deposits.add(path);
  }

  async #removeIfOrphaned(path: string): Promise<boolean> {
    const { runtime, object, secrets } = this.#options;
    const [, name = ''] = path.split('/');
    const owner = await runtime.store.get(ComputeContract, { namespace: object.metadata.namespace, name });
    const isOrphaned = !owner || isFinished(owner) || rentalPathOf(owner) !== path;
    if (isOrphaned) await secrets.remove(path);
    return isOrphaned;
  }
}

function placeOf({ path, key = BUNDLE_KEY }: SecretRef): SecretRef {
  return { path, key };
}

function setCommand({ metadata }: ComputeContract, { path, key = BUNDLE_KEY }: SecretRef): string {
  const flags = [
    key === BUNDLE_KEY ? '' : ` --key ${key}`,
    metadata.namespace === DEFAULT_WORKSPACE ? '' : ` -n ${metadata.namespace}`,
  ];
  return `tender secret set ${path} PATH=FILE${flags.join('')}`;
}
