import { TenderError } from '../../host/errors.ts';

/** A node's name, `CLUSTER-node` and up to six digits, must fit the 63 characters of a label. */
const MAX_LENGTH = 52;

/** Why a cluster of this name could never have a node, if that is so. */
export function nameFault(name: string): TenderError | undefined {
  if (name.length <= MAX_LENGTH) return undefined;
  return new TenderError(
    'Invalid',
    "a cluster's name is part of its nodes' names, and this one is too long",
    {
      next: `Use a name of up to ${MAX_LENGTH} characters.`,
    },
  );
}
