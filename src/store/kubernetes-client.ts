import { Agent as PlainAgent, type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http';
import { Agent, request as secureRequest } from 'node:https';
import { delay, SECOND, systemClock } from '../host/clock.ts';
import { codeOf, messageOf, TenderError } from '../host/errors.ts';

/** Limits on following a server's "too many requests, retry after". */
const LONGEST_WAIT = 5 * SECOND;
const MAX_ATTEMPTS = 6;

/** A proxy gives these codes too, with no reason beside them. */
const REASONS: Record<number, string> = {
  401: 'Unauthorized',
  410: 'Expired',
  429: 'Unavailable',
  502: 'Unavailable',
  503: 'Unavailable',
  504: 'Unavailable',
};

export interface Credential {
  headers?: OutgoingHttpHeaders;
  cert?: string;
  key?: string;
}

export interface KubernetesAccess {
  /** It may have a path, as that of a kcp workspace has. */
  url: string;
  /** These three are PEM. */
  ca?: string;
  cert?: string;
  key?: string;
  servername?: string;
  rejectUnauthorized?: boolean;
  /** For a credential that changes. It is asked before each call, and told of one that the server has refused. */
  credential?: (refused?: Credential) => Promise<Credential>;
  /** How long a connection may say nothing before it counts as lost. Default: 30 s. */
  silenceMs?: number;
  /** For a server that is not trusted. A longer reply fails as `TooLarge`. It does not limit `lines`. */
  maxReplyBytes?: number;
}

export interface Call {
  method?: string;
  query?: Record<string, string | number | boolean | undefined>;
  body?: object;
  contentType?: string;
  signal?: AbortSignal;
}

/** The cause of each error that the server reports. */
export interface Status {
  code?: number;
  reason?: string;
  message?: string;
  details?: { name?: string; kind?: string; causes?: { field?: string; message?: string }[] };
}

/** HTTP to a Kubernetes API server. Beside Kubernetes' own reasons, a call can fail as `Unreachable`. */
export class KubernetesClient {
  readonly url: string;
  readonly silenceMs: number;
  readonly #agent: PlainAgent;
  readonly #credential: KubernetesAccess['credential'];
  readonly #maxReplyBytes: number;
  #closed = false;

  constructor({ url, silenceMs = 30 * SECOND, credential, maxReplyBytes, ...tls }: KubernetesAccess) {
    this.#maxReplyBytes = maxReplyBytes ?? Infinity;
    this.url = url;
    this.silenceMs = silenceMs;
    this.#credential = credential;
    const pool = { keepAlive: true, timeout: silenceMs };
    this.#agent = url.startsWith('http:') ? new PlainAgent(pool) : new Agent({ ...tls, ...pool });
  }

  async text(path: string, call: Call = {}): Promise<string> {
    try {
      return await this.#read(await this.#send(path, call));
    } catch (error) {
      throw this.unreachable(error);
    }
  }

  async json<T>(path: string, call: Call = {}): Promise<T> {
    return this.#parse(await this.text(path, call)) as T;
  }

  async *lines<T>(path: string, call: Call): AsyncGenerator<T> {
    let rest = '';
    try {
      for await (const chunk of (await this.#send(path, call)).setEncoding('utf8')) {
        const lines = (rest + (chunk as string)).split('\n');
        rest = lines.pop() ?? '';
        for (const line of lines) if (line) yield this.#parse(line) as T;
      }
    } catch (error) {
      throw this.unreachable(error);
    }
  }

  /** Ends every connection, so that calls under way fail at once. */
  close(): void {
    this.#closed = true;
    this.#agent.destroy();
  }

  unreachable(cause: unknown): TenderError {
    if (cause instanceof TenderError) return cause;
    const message = `cannot reach the API server at ${this.url}: ${codeOf(cause) ?? messageOf(cause)}`;
    return new TenderError('Unreachable', message, { cause });
  }

  /** Asks again only when the call has surely not been carried out, or is a read. */
  async #send(path: string, call: Call): Promise<IncomingMessage> {
    let credential = await this.#credential?.();
    for (let attempt = 1; ; attempt++) {
      const response = await this.#exchange(credential, path, call);
      const { statusCode: code = 0, headers } = response;
      if (code < 300) return response;
      const reply = (await this.#read(response)).trim();
      const wait = code === 429 ? Number(headers['retry-after']) * SECOND : NaN;
      if (code === 401 && credential && attempt === 1) credential = await this.#credential?.(credential);
      else if (attempt * wait <= LONGEST_WAIT && attempt < MAX_ATTEMPTS)
        await delay(systemClock, wait, call.signal);
      else {
        const message = `the API server at ${this.url} answered ${code}: ${reply.slice(0, 1000)}`;
        throw errorOf({ code, message, ...(reply.startsWith('{') && (this.#parse(reply) as Status)) });
      }
    }
  }

  async #exchange(credential: Credential | undefined, path: string, call: Call): Promise<IncomingMessage> {
    const { method = 'GET', query = {}, body, contentType = 'application/json', signal } = call;
    if (this.#closed) throw new Error('the client has been closed');
    const url = new URL(this.url + path);
    for (const [name, value] of Object.entries(query))
      if (value !== undefined) url.searchParams.set(name, String(value));
    const payload = body ? JSON.stringify(body) : '';
    const headers = {
      ...credential?.headers,
      accept: 'application/json',
      'content-type': contentType,
      'content-length': Buffer.byteLength(payload),
    };
    const options = { ...credential, method, headers, signal, agent: this.#agent, timeout: this.silenceMs };
    const outgoing = (url.protocol === 'http:' ? request : secureRequest)(url, options);
    return new Promise((resolve, reject) => {
      let answered = false;
      outgoing
        .on('response', (response) => {
          answered = true;
          resolve(response);
        })
        .on('timeout', () => {
          // Whatever lost this connection has most likely lost the idle ones too.
          for (const socket of Object.values(this.#agent.freeSockets).flat()) socket?.destroy();
          outgoing.destroy(new Error('it has gone silent'));
        })
        .on('error', (error) => {
          // The server may close an idle connection just as we take it up again.
          const isRace = !answered && outgoing.reusedSocket && codeOf(error) === 'ECONNRESET';
          if (isRace && method === 'GET') resolve(this.#exchange(credential, path, call));
          else reject(error);
        })
        .end(payload);
    });
  }

  async #read(response: AsyncIterable<Buffer>): Promise<string> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of response) {
      if ((bytes += chunk.length) > this.#maxReplyBytes)
        throw new TenderError('TooLarge', `the API server's reply is over ${this.#maxReplyBytes} bytes`);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks).toString();
  }

  #parse(reply: string): unknown {
    try {
      return JSON.parse(reply);
    } catch {
      throw this.unreachable(new Error('what answers there does not speak JSON'));
    }
  }
}

export function errorOf(status: Status): TenderError {
  const { code = 0, reason, message = `the API server answered ${code}` } = status;
  return new TenderError(
    REASONS[code] ?? (reason || (isMalformed(message) ? 'Invalid' : 'InternalError')),
    message,
    { cause: status },
  );
}

/** An apply with a field that the schema lacks gets a 500. */
function isMalformed(message: string): boolean {
  return message.startsWith('failed to create typed patch object');
}

/** What the server said, if the error came from it. */
export function statusOf(error: unknown): Status {
  return (error instanceof TenderError && (error.cause as Status | undefined)) || {};
}
