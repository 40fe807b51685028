import { messageOf, TenderError } from '../../host/errors.ts';
import type { Http, HttpRequest } from '../../net/http.ts';
import { parseJson } from '../json.ts';
import type { SigningKey } from '../keys.ts';
import { didOf, Operation, signOperation, type Update } from '../plc/operation.ts';
import { recordCid } from '../records.ts';
import { bodyOf, parseReply, XrpcError } from '../xrpc.ts';

interface Parts {
  http: Http;
  plcUrl: string;
  /** Of this PDS. */
  url: string;
  rotationKey: SigningKey;
}

/** Keeps the accounts' DIDs at the PLC directory. */
export class Registrar {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Registers a new DID. */
  async register(handle: string, signingKey: string): Promise<string> {
    const { rotationKey } = this.#parts;
    const unsigned: Omit<Update, 'sig'> = {
      type: 'plc_operation',
      rotationKeys: [rotationKey.did],
      verificationMethods: { atproto: signingKey },
      alsoKnownAs: [`at://${handle}`],
      services: this.#services(),
      prev: null,
    };
    const genesis = await this.sign(unsigned);
    const did = didOf(genesis);
    await this.submit(did, genesis);
    return did;
  }

  /** Makes the DID's document name this PDS, and leaves the rest of it alone. */
  async pointHere(did: string): Promise<void> {
    const next = await this.next(did);
    if (!next || next.services.atproto_pds?.endpoint === this.#parts.url) return;
    await this.submit(did, await this.sign({ ...next, services: { ...next.services, ...this.#services() } }));
  }

  /** The DID's next operation, which so far changes nothing. Undefined if the DID has been deleted. */
  async next(did: string): Promise<Omit<Update, 'sig'> | undefined> {
    const last = parseReply(Operation, await this.#call(`${did}/log/last`));
    if (last.type === 'plc_tombstone') return undefined;
    const { sig: _, ...unsigned } = last;
    return { ...unsigned, prev: recordCid(last) };
  }

  sign(unsigned: Omit<Update, 'sig'>): Promise<Update> {
    return signOperation(unsigned, this.#parts.rotationKey);
  }

  #services(): Update['services'] {
    return { atproto_pds: { type: 'AtprotoPersonalDataServer', endpoint: this.#parts.url } };
  }

  async submit(did: string, operation: Operation): Promise<void> {
    const headers = { 'content-type': 'application/json' };
    await this.#call(did, { method: 'POST', headers, body: JSON.stringify(operation) });
  }

  async #call(path: string, request?: HttpRequest): Promise<unknown> {
    const { http, plcUrl } = this.#parts;
    try {
      return parseJson(
        bodyOf(await http.request(`${plcUrl.replace(/\/$/, '')}/${path}`, request)).toString(),
      );
    } catch (cause) {
      const next = cause instanceof TenderError ? cause.next : undefined;
      throw new XrpcError(502, 'UpstreamFailure', `the PLC directory failed: ${messageOf(cause)}`, {
        cause,
        next,
      });
    }
  }
}
