import type { Streams } from '../atproto/streams/streams.ts';
import type { ServiceContext } from '../components/service.ts';
import { TenderError } from '../host/errors.ts';
import { usesStreams } from '../kinds/delivery.ts';
import { Relay } from '../kinds/network.ts';
import type { Bidder, Requester } from '../kinds/parties.ts';

/** What a party follows, once those servers are ready. Undefined if it follows nothing. */
export async function streamsOf({
  object: { spec },
  dir,
  resolve,
}: ServiceContext<Bidder | Requester>): Promise<Streams | undefined> {
  if (!usesStreams(spec)) return undefined;
  const { relayRefs = [] } = spec;
  const named = spec.streams ?? relayRefs.map((serverRef) => ({ protocol: 'firehose' as const, serverRef }));
  if (named.length === 0) {
    throw new TenderError(
      'NoStreams',
      `its delivery is "${spec.delivery}", but it names no stream to follow`,
      {
        next: 'Set spec.relayRefs or spec.streams, or set spec.delivery to "xrpc".',
      },
    );
  }
  const sources = named.map(async ({ protocol, serverRef }) => ({
    protocol,
    url: await resolve(Relay, serverRef),
  }));
  return { sources: await Promise.all(sources), dir };
}

export function urlsOf(streams: Streams | undefined): string[] {
  return streams?.sources.map(({ url }) => url) ?? [];
}
