import { askingPds, identify } from '../../atproto/identify.ts';
import { Handle } from '../../atproto/syntax.ts';
import { hasReason, TenderError } from '../../host/errors.ts';
import { DID_PATTERN } from '../../kinds/names.ts';
import type { Party } from '../../market/party.ts';

/** The DID that a person means. A handle is put to our own PDS, which knows those of a private market too. */
export async function didOf({ did, directory, http }: Party, who: string): Promise<string> {
  if (DID_PATTERN.test(who)) return who;
  const handle = Handle.safeParse(who).data;
  const next = 'Check its spelling, or give the DID. To see some: tender bidders';
  if (!handle) throw new TenderError('BadRequest', `"${who}" is neither a DID nor a handle`, { next });
  const pds = (await directory.service(did, 'atproto_pds')) ?? '';
  try {
    return (await identify(directory, askingPds(http, pds), handle)).did;
  } catch (error) {
    if (!hasReason(error, 'UnknownIdentity', 'WrongHandle')) throw error;
    throw new TenderError('NotFound', error.message, { next });
  }
}
