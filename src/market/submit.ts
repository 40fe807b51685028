import type { BaseSchema } from '@atcute/lexicons/validations';
import type { Priority } from '../atproto/rate-limit.ts';
import type { StrongRef } from '../atproto/records.ts';
import { procedure, XrpcError } from '../atproto/xrpc.ts';
import { SECOND } from '../host/clock.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import { peerText } from '../host/printable.ts';
import { describeSkew, TO_SET_CLOCK } from '../kinds/clocks.ts';
import type { Http } from '../net/http.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import {
  type Declined,
  type Output,
  type Procedure,
  procedures,
  type Renewals,
  renewLeasesSchema,
  SERVICE_IDS,
} from './procedures.ts';
import { authorOf } from './refs.ts';
import { type Bid, type Envelope, shapeFault } from './shapes.ts';
import { probe, timing } from './skew.ts';
import { priorityOf } from './write.ts';

// All calls may be repeated. Success means that the peer has heard, and nothing more. A refusal is an XrpcError.

export interface Callee {
  did: string;
  /** An http(s) URL, or `<did>#<service id>`. */
  service: string;
  /** How it is reached, if not by the party's own client. */
  http?: Pick<Http, 'request'>;
}

/** Returns the bidder's refusal, if it gave one at once, with its words made safe to print. */
export async function submitRfp(
  party: Party,
  bidder: Callee,
  rfp: StrongRef,
): Promise<{ declined?: Declined }> {
  const body = { rfpUri: rfp.uri, rfpCid: rfp.cid };
  const { declined } = await call(party, NSID.submitRfp, bidder, 'bidder', body);
  if (!declined) return {};
  const { kind, code } = declined;
  const skew = (code === 'Expired' || code === 'TooLong') && describeSkew(party.skews.of(bidder.did));
  const { reason, next } = skew ? { reason: withSkew(declined.reason, skew), next: TO_SET_CLOCK } : declined;
  return {
    declined: {
      kind: peerText(kind),
      reason: peerText(reason),
      code: peerText(code),
      next: peerText(next),
    },
  };
}

export async function submitBid(party: Party, requester: Callee, { uri, cid, value }: Bid): Promise<void> {
  await call(party, NSID.submitBid, requester, 'requester', { uri, cid, record: value });
}

export async function submitAccept(party: Party, bidder: Callee, accept: StrongRef): Promise<void> {
  await call(party, NSID.submitAccept, bidder, 'bidder', { acceptUri: accept.uri, acceptCid: accept.cid });
}

export async function submitEvent(party: Party, to: Callee, { uri, cid, value }: Envelope): Promise<void> {
  const role = to.did === authorOf(value.receipt) ? 'bidder' : 'requester';
  await call(party, NSID.submitEvent, to, role, { uri, cid, record: value }, priorityOf([value.payload]));
}

/** Resolves to the receipts whose short leases the bidder has renewed. A machine's life hangs on it, so it goes first. */
export async function renewLeases(party: Party, bidder: Callee, renewals: Renewals): Promise<string[]> {
  const reply = await send(party, NSID.renewLeases, bidder, 'bidder', renewals, 'release');
  expectShape(renewLeasesSchema.output.schema, reply, bidder);
  return (reply as { renewed: string[] }).renewed;
}

/** Whether the peer has understood and said no, so that asking again is of no use. */
export function isFinalRefusal(error: unknown): boolean {
  if (!(error instanceof XrpcError)) return false;
  return error.status === 501 || (error.status < 500 && ![404, 408, 425, 429].includes(error.status));
}

async function call<P extends Procedure>(
  party: Party,
  nsid: P,
  callee: Callee,
  role: 'bidder' | 'requester',
  body: object,
  priority?: Priority,
): Promise<Output<P>> {
  const reply = await send(party, nsid, callee, role, body, priority);
  expectShape(procedures[nsid].schema.output.schema, reply, callee);
  return reply as Output<P>;
}

async function send(
  party: Party,
  nsid: string,
  { did, service, http = party.http }: Callee,
  role: 'bidder' | 'requester',
  body: object,
  priority?: Priority,
): Promise<unknown> {
  const [origin, token] = await Promise.all([
    locate(party, service),
    party.account
      .serviceToken(role === 'bidder' ? `${did}#${SERVICE_IDS.market}` : did, nsid, priority)
      .catch(async (error: unknown) => Promise.reject(await blamingPdsClock(party, error))),
  ]);
  const timed = timing(http, party.clock, (skewMs) => party.skews.note(did, skewMs));
  return procedure(timed, origin, nsid, body, { token }).catch((error: unknown) => {
    throw blamingClocks(error, party.skews.of(did));
  });
}

function expectShape(schema: BaseSchema, reply: unknown, { did }: Callee): void {
  const fault = shapeFault(schema, reply);
  if (fault) throw new TenderError('InvalidReply', `the reply from ${did} is malformed: ${fault}`);
}

/** A token or a request that was refused for its age says so, if the clocks differ. */
function blamingClocks(error: unknown, skewMs: number | undefined): unknown {
  const skew = describeSkew(skewMs);
  if (!skew || !(error instanceof XrpcError) || (error.status !== 401 && error.reason !== 'RFPClosed'))
    return error;
  return new XrpcError(error.status, 'ClockSkew', withSkew(error.message, skew), { next: TO_SET_CLOCK });
}

/** A PDS makes no token for an expiry that is past by its clock. The call has failed by then, so one more costs a rental nothing. */
async function blamingPdsClock({ did, directory, http, clock }: Party, error: unknown): Promise<unknown> {
  if (!(error instanceof Error && hasReason(error.cause, 'BadExpiration'))) return error;
  const measure = async () => probe(http, clock, (await directory.service(did, 'atproto_pds')) ?? '', SECOND);
  const skew = describeSkew(await measure().catch(() => undefined));
  if (!skew) return error;
  return new TenderError('ClockSkew', withSkew('our PDS gave no token for the call', skew), {
    next: TO_SET_CLOCK,
    cause: error,
  });
}

function withSkew(refusal: string, skew: string): string {
  return `${refusal}; its clock is ${skew}`;
}

async function locate({ directory }: Party, service: string): Promise<string> {
  const [, did, id] = /^(did:[^#]+)#(.+)$/.exec(service) ?? [];
  const url = did && id ? await directory.service(did, id) : service;
  if (url && URL.canParse(url)) return new URL(url).origin;
  throw new TenderError('Unreachable', `"${peerText(service)}" does not lead to a URL`);
}
