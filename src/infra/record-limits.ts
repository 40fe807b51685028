import { TenderError } from '../host/errors.ts';

const MAX_ENTRIES = 64;
const MAX_DESCRIPTION_BYTES = 1024;
const MAX_USER_DATA_BYTES = 65_536;
/** A repo takes 1,000,000, and the status needs room too. */
const MAX_DECLARATION_BYTES = 900_000;

interface Declared {
  description?: string;
  contracts?: { name?: string; userData?: string }[];
}

/** Why a declaration that an object can hold does not fit in a record. A lexicon counts bytes, not characters. */
export function limitFault({ description = '', contracts = [] }: Declared): TenderError | undefined {
  const next = 'Split the Infra, or remove spec.record.';
  if (contracts.length > MAX_ENTRIES) {
    const message = `a record holds ${MAX_ENTRIES} entries, and this has ${contracts.length}`;
    return new TenderError('TooManyEntries', message, { next });
  }
  const sizes = [
    { what: 'the description', text: description, most: MAX_DESCRIPTION_BYTES },
    ...contracts.map(({ name, userData = '' }) => ({
      what: `the userData of ${name}`,
      text: userData,
      most: MAX_USER_DATA_BYTES,
    })),
    { what: 'the list of entries', text: JSON.stringify(contracts), most: MAX_DECLARATION_BYTES },
  ];
  const over = sizes.find(({ text, most }) => Buffer.byteLength(text) > most);
  return (
    over &&
    new TenderError('TooLarge', `${over.what} is over the ${over.most} bytes that a record allows`, {
      next: 'Shorten it, or remove spec.record.',
    })
  );
}
