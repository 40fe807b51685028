import { parseJson } from '../atproto/json.ts';
import { invalidRequest, XrpcError } from '../atproto/xrpc.ts';
import * as z from '../host/zod.ts';
import { ComputeVM, type GuestAddress, MAX_GUEST_ADDRESSES } from '../kinds/compute-vm.ts';
import { GROUP } from '../kinds/names.ts';
import { TUNNEL_TAG } from '../market/events.ts';
import { NSID } from '../market/nsid.ts';
import { sameRef } from '../market/refs.ts';
import { IROH_SCHEME, ticketIn } from '../net/iroh/ticket.ts';
import { retryOnConflict, type Store } from '../store/store.ts';

export const MAX_EVENT_BYTES = 24 * 1024;

const TAG = /^[a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?$/;
const FINGERPRINT = /^sha-256 [0-9A-F]{2}(:[0-9A-F]{2}){31}$/;

const GuestEvent = z.object({
  acceptUri: z.string(),
  acceptCid: z.string(),
  record: z.object({
    $type: z.string(),
    kind: z.string().optional(),
    tag: z.string().optional(),
    address: z.string().default(''),
  }),
});

/** Stores the address that a guest reports, for its bidder to publish. The first for each tag sticks. */
export async function takeGuestEvent(store: Store, vm: ComputeVM, body: string): Promise<void> {
  const { data } = GuestEvent.safeParse(parseJson(body));
  if (!data) throw invalidRequest('expected JSON with acceptUri, acceptCid and record');
  const accept = vm.spec.contract?.accept;
  if (!accept || !sameRef(accept, { uri: data.acceptUri, cid: data.acceptCid }))
    throw new XrpcError(404, 'UnknownAccept', 'this guest was rented under another accept');
  const reported = addressIn(data.record);

  await retryOnConflict(async () => {
    const { metadata, spec } = (await store.get(ComputeVM, vm.metadata)) ?? vm;
    const { addresses = [] } = spec;
    if (addresses.some(({ tag }) => tag === reported.tag)) return;
    if (addresses.length >= MAX_GUEST_ADDRESSES)
      throw invalidRequest(`a guest may report ${MAX_GUEST_ADDRESSES} addresses`);
    const change = {
      metadata: { resourceVersion: metadata.resourceVersion },
      spec: { addresses: [...addresses, reported] },
    };
    await store.patch(ComputeVM, metadata, change, { manager: `${GROUP}/guest-events` });
  });
}

/** The bidder signs it, so nothing passes but the forms that the protocol has. */
function addressIn(record: z.output<typeof GuestEvent>['record']): GuestAddress {
  const { $type, tag, address, kind = tag ? 'https' : 'iroh' } = record;
  if ($type !== NSID.onNetwork) throw invalidRequest('this bidder passes on no event but vm.onNetwork');
  if (!tag) {
    const ticket = kind === 'iroh' && ticketIn(address);
    if (ticket) return { kind, address: IROH_SCHEME + ticket };
    throw invalidRequest('an address without a tag must be an iroh ticket');
  }
  if (!TAG.test(tag) || tag === TUNNEL_TAG)
    throw invalidRequest(`a tag is a DNS label of at most 32 characters, other than ${TUNNEL_TAG}`);
  if (kind === 'https' && /^https:\/\/[!-~]{1,2040}$/.test(address) && URL.canParse(address))
    return { tag, kind, address };
  if (kind === 'webrtc' && FINGERPRINT.test(address)) return { tag, kind, address };
  throw invalidRequest('an address with a tag must be an https URL or a WebRTC fingerprint');
}
