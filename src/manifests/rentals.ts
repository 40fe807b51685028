import { hasReason } from '../host/errors.ts';
import { limitFault } from '../infra/record-limits.ts';
import { isPlaceholder } from '../kinds/ssh-public-key.ts';
import { composeUserData } from '../requester/user-data.ts';
import { isJsonObject } from '../store/json.ts';
import type { FieldFault } from './schema-faults.ts';
import { suggestion } from './suggest.ts';

// What a schema cannot see in a valid ComputeContract, Infra or EphemeralInfra.

interface Template {
  name?: string;
  state?: string;
  computeKind?: string;
  userData?: string;
}

export interface RentalSpec extends Template {
  contracts?: Template[];
  secrets?: { contract: string }[];
  record?: object;
}

/** User data that would fail the rental is better refused before anything is applied. */
export function rentalFaults(spec: RentalSpec): FieldFault[] {
  const entries = spec.contracts?.flatMap((entry, index) =>
    userDataFaults(entry, ['spec', 'contracts', index]),
  );
  return entries ?? userDataFaults(spec, ['spec']);
}

/** What is allowed, does nothing, and is likely a slip. */
export function rentalWarnings(spec: RentalSpec): FieldFault[] {
  const { contracts = [], secrets = [], record } = spec;
  const names = contracts.flatMap(({ name }) => name ?? []);
  const unstated = contracts.flatMap(({ state }, index) =>
    state
      ? []
      : {
          path: ['spec', 'contracts', index],
          message: 'has no state, so it is Staged',
          hint: 'To rent it, add "state: Requested".',
        },
  );
  const strays = secrets.flatMap(({ contract }, index) =>
    names.includes(contract)
      ? []
      : {
          path: ['spec', 'secrets', index, 'contract'],
          message: 'names no entry, and is ignored',
          hint: suggestion(contract, names, 'entries'),
        },
  );
  const excess = record && limitFault(spec);
  const unwritten = excess
    ? [{ path: ['spec', 'record'], message: `will not be written: ${excess.message}`, hint: excess.next }]
    : [];
  return [...unstated, ...strays, ...unwritten];
}

/** An example's "paste your key here" need not stop it, since the Requester's own key always gets in. */
export function withoutPlaceholders(object: object): { served: object; warnings: FieldFault[] } {
  const warnings: FieldFault[] = [];
  function clean(template: unknown, at: PropertyKey[]): unknown {
    if (!isJsonObject(template)) return template;
    const { contracts, sshAuthorizedKeys: keys } = template;
    if (Array.isArray(contracts) && at.length === 1)
      return {
        ...template,
        contracts: contracts.map((entry, index) => clean(entry, [...at, 'contracts', index])),
      };
    if (!Array.isArray(keys)) return template;
    const sshAuthorizedKeys = keys.filter((key, index) => {
      if (typeof key !== 'string' || !isPlaceholder(key)) return true;
      const hint = '"tender ssh" needs no key of yours.';
      warnings.push({
        path: [...at, 'sshAuthorizedKeys', index],
        message: 'is a placeholder, and is ignored',
        hint,
      });
      return false;
    });
    return { ...template, sshAuthorizedKeys };
  }
  return { served: 'spec' in object ? { ...object, spec: clean(object.spec, ['spec']) } : object, warnings };
}

function userDataFaults({ computeKind, userData }: Template, path: PropertyKey[]): FieldFault[] {
  try {
    if (computeKind !== 'deno') composeUserData(userData, []);
    return [];
  } catch (error) {
    if (!hasReason(error, 'InvalidUserData')) throw error;
    return [{ path: [...path, 'userData'], message: error.message, hint: error.next }];
  }
}
