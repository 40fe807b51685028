import type { Account } from '../../atproto/account.ts';
import { parseReply, procedure, query } from '../../atproto/xrpc.ts';
import * as z from '../../host/zod.ts';
import { type Address, type Exposed, exposed } from '../../kinds/address.ts';
import { httpUrl } from '../../kinds/fields.ts';
import { guardedHttp, type Http } from '../../net/http.ts';
import { METHODS } from '../clusters/nsid.ts';

const address = z.object({ ...exposed.shape, url: httpUrl.optional() });

/** An account's addresses at somebody else's gateway. */
export class RemoteAddresses {
  readonly #url: URL;
  readonly #account: Account;
  readonly #ca: string | undefined;

  constructor(url: string, account: Account, ca?: string) {
    this.#url = new URL(url);
    this.#account = account;
    this.#ca = ca;
  }

  async list(): Promise<Address[]> {
    const reply = await this.#call(query, METHODS.listAddresses, {});
    return parseReply(z.object({ addresses: z.array(address) }), reply).addresses;
  }

  async add(wanted: Exposed): Promise<Address> {
    return parseReply(address, await this.#call(procedure, METHODS.addAddress, wanted));
  }

  async remove(wanted: Exposed): Promise<void> {
    await this.#call(procedure, METHODS.removeAddress, wanted);
  }

  async #call<Input>(
    send: (
      http: Http,
      origin: string,
      nsid: string,
      input: Input,
      how: { token: string },
    ) => Promise<unknown>,
    nsid: string,
    input: Input,
  ): Promise<unknown> {
    const { host, origin } = this.#url;
    const token = await this.#account.serviceToken(`did:web:${encodeURIComponent(host)}`, nsid);
    // The home's owner named this host, so it need not be public.
    const http = guardedHttp([host], { ca: this.#ca });
    return send(http, origin, nsid, input, { token }).finally(() => http.close());
  }
}
