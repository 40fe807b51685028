import { hasReason } from '../../host/errors.ts';
import { composeUserData } from '../../requester/user-data.ts';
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
}

/** User data that would fail the rental is better refused before anything is applied. */
export function rentalFaults(spec: RentalSpec): FieldFault[] {
  const entries = spec.contracts?.flatMap((entry, index) =>
    userDataFaults(entry, ['spec', 'contracts', index]),
  );
  return entries ?? userDataFaults(spec, ['spec']);
}

/** What is allowed, does nothing, and is likely a slip. */
export function rentalWarnings({ contracts = [], secrets = [] }: RentalSpec): FieldFault[] {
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
  return [...unstated, ...strays];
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
