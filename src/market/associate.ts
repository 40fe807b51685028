import { isRecordKey } from '@atcute/lexicons/syntax';
import { atUri } from '../atproto/records.ts';
import { RecordValue } from '../atproto/syntax.ts';
import { parseReply, XrpcError } from '../atproto/xrpc.ts';
import { TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import { AGENT_OF } from './association.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { compose } from './write.ts';

// The two halves of an operator association. Each is written by its own account, and a repeat changes nothing.

const Signed = z.object({ operation: RecordValue });

/** The operator's half. It replaces an earlier grant, and so its expiry. */
export async function endorse(operator: Party, agent: string, expiresAt?: string): Promise<void> {
  if (!isRecordKey(agent)) {
    throw new TenderError('Invalid', `${agent} cannot be an agent, since it cannot be the key of a record`, {
      next: 'Use a did:plc, or a did:web with no port.',
    });
  }
  const at = (collection: string) => atUri(operator.did, collection, agent);
  const records = await Promise.all([
    compose(operator, NSID.endorsement, at(NSID.endorsement), { agent }),
    compose(operator, NSID.association, at(NSID.association), { agent, expiresAt }),
  ]);
  for (const { value } of records) await operator.account.put(value.$type, agent, value);
}

export async function disown(operator: Party, agent: string): Promise<void> {
  if (!isRecordKey(agent)) return;
  for (const collection of [NSID.association, NSID.endorsement])
    await operator.account.remove(collection, agent);
}

/** The agent's half: has its DID document name `operator`, or no longer. `token` is the code that a PDS emails. */
export async function nameOperator(
  agent: Party,
  operator: string,
  { isNamed, token }: { isNamed: boolean; token?: string },
): Promise<void> {
  const { did, directory, account } = agent;
  const alias = AGENT_OF + operator;
  const document = await directory.resolve(did, { fresh: true });
  if (!document) throw new TenderError('UnknownIdentity', `the directory does not know ${did}`);
  if (document.alsoKnownAs.includes(alias) === isNamed) return;
  const byHand = `${isNamed ? 'add' : 'remove'} ${alias} ${isNamed ? 'to' : 'from'} its alsoKnownAs`;
  if (!did.startsWith('did:plc:'))
    throw new TenderError('Invalid', `the document of ${did} is not kept by its PDS`, {
      next: `By hand, ${byHand}`,
    });

  const alsoKnownAs = [...document.alsoKnownAs.filter((each) => each !== alias), ...(isNamed ? [alias] : [])];
  const call = (method: string, input?: object) => account.procedure(`com.atproto.identity.${method}`, input);
  try {
    const signed = await call('signPlcOperation', { alsoKnownAs, token }).catch(async (error: unknown) => {
      // Bluesky's PDS gives this case no name of its own.
      if (token || !(error instanceof XrpcError) || !/confirmation token/.test(error.message)) throw error;
      await call('requestPlcOperationSignature');
      throw new TenderError('Invalid', `the PDS of ${did} has emailed a code to confirm the change`, {
        next: 'Run this command again, with: --token CODE',
      });
    });
    await call('submitPlcOperation', parseReply(Signed, signed));
  } catch (cause) {
    if (!(cause instanceof XrpcError) || ![400, 401, 403, 501].includes(cause.status)) throw cause;
    throw new TenderError('Invalid', `the PDS of ${did} would not change its document: ${cause.message}`, {
      next: `An app password or a narrow OAuth grant cannot. With a tool that has full access to the account, ${byHand}`,
      cause,
    });
  }
  directory.forget(did);
}
