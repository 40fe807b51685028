import { request as httpRequest } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Endpoint, EndpointAddr } from '@number0/iroh';
import { messageOf, TenderError } from '../../host/errors.ts';
import type { IrohSettings } from '../../kinds/iroh.ts';
import { unreachable } from '../guard.ts';
import { exchange, type Http } from '../http.ts';
import { endpointBuilder, hasRelays, type Iroh, loadIroh, within } from './endpoint.ts';
import { admitPaths } from './guard.ts';
import { ALPN, HANDSHAKE_TIMEOUT, hangUp, openPipe } from './pipe.ts';

/** Throws `IrohMissing`. */
export async function irohDialer(
  settings: IrohSettings,
  allowedHosts: readonly string[],
): Promise<IrohDialer> {
  return new IrohDialer(await loadIroh(), settings, allowedHosts);
}

/** Dials the dumbpipe tickets of peers. It binds nothing until the first call. */
export class IrohDialer {
  readonly #iroh: Iroh;
  readonly #settings: IrohSettings;
  readonly #allowedHosts: readonly string[];
  #endpoint: Promise<Endpoint> | undefined;
  #closed = false;

  constructor(iroh: Iroh, settings: IrohSettings, allowedHosts: readonly string[]) {
    this.#iroh = iroh;
    this.#settings = settings;
    this.#allowedHosts = allowedHosts;
  }

  /** Failures are `Blocked` or `Unreachable`. */
  async dial(ticket: string): Promise<Duplex> {
    const address = await this.#admit(ticket);
    if (this.#closed) throw new TenderError('Unreachable', 'the client has been closed');
    this.#endpoint ??= endpointBuilder(this.#iroh, this.#settings).bind();
    const endpoint = await this.#endpoint.catch((error: unknown) => {
      this.#endpoint = undefined;
      throw unreachable('anyone through iroh', error);
    });
    const connecting = endpoint.connect(address, ALPN);
    try {
      return await within(HANDSHAKE_TIMEOUT, connecting.then(openPipe));
    } catch (error) {
      connecting.then(hangUp, () => {});
      // A peer chooses the reason with which it closes.
      const [reason = ''] = /^[ -~]{0,200}/.exec(messageOf(error)) ?? [];
      throw unreachable(`the iroh endpoint ${address.id().fmtShort()}`, reason);
    }
  }

  /** A client whose every request goes to `ticket`, whatever host its URL names. */
  http(ticket: string): Pick<Http, 'request'> {
    return {
      request: async (url, request = {}) => {
        const pipe = await this.dial(ticket);
        const { method, headers } = request;
        try {
          return await exchange(httpRequest(url, { method, headers, createConnection: () => pipe }), request);
        } catch (error) {
          throw unreachable('its iroh endpoint', error);
        } finally {
          pipe.destroy();
        }
      },
    };
  }

  /** Ends every connection. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.#endpoint?.then(
      (endpoint) => endpoint.close(),
      () => {},
    );
  }

  async #admit(ticket: string): Promise<EndpointAddr> {
    const { EndpointAddr, EndpointTicket } = this.#iroh;
    let named: EndpointAddr;
    try {
      named = EndpointTicket.fromString(ticket).endpointAddr();
    } catch (cause) {
      throw new TenderError('Blocked', 'its iroh ticket is malformed', { cause });
    }
    const { addresses, relayUrl } = await admitPaths(
      { addresses: named.directAddresses(), relayUrl: named.relayUrl() ?? undefined },
      {
        allowedHosts: this.#allowedHosts,
        relays: hasRelays(this.#settings),
        discovery: this.#settings.discovery ?? false,
      },
    );
    return new EndpointAddr(named.id(), relayUrl, addresses);
  }
}
