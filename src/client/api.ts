import { type IncomingMessage, request } from 'node:http';
import type { Socket } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { codeOf, hasReason, TenderError } from '../host/errors.ts';
import { Home } from '../host/home.ts';
import { connectUnix } from '../host/streams.ts';
import { LOCAL_API, STREAM_PROTOCOL } from '../kinds/local-api.ts';
import { DEFAULT_WORKSPACE, DNS_LABEL_PATTERN } from '../kinds/names.ts';
import { startDaemon } from './spawn.ts';

export interface ClientOptions {
  /** The folder of the daemon's state. Default: `TENDER_HOME`, or else the XDG state directory. */
  home?: string;
  /** Default: `TENDER_WORKSPACE`, or else `default`. */
  workspace?: string;
}

export interface Call {
  method?: string;
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** If no daemon runs, fail with `NoDaemon` and start none. */
  passive?: boolean;
}

interface Reply {
  response: IncomingMessage;
  socket: Socket;
}

const ATTEMPTS = 4;
const BUSY_PAUSE_MS = 20;

/** HTTP to the daemon, which is started when it is needed, and again if it dies under a call. */
export class Api {
  readonly home: Home;
  readonly workspace: string;
  /** Waits for a daemon that is being started for us. The command replaces it, to show progress. */
  awaitStart = (start: Promise<unknown>): Promise<unknown> => start;
  #starting: Promise<unknown> | undefined;

  constructor({ home, workspace = process.env.TENDER_WORKSPACE || DEFAULT_WORKSPACE }: ClientOptions = {}) {
    if (!DNS_LABEL_PATTERN.test(workspace)) {
      throw new TenderError('Invalid', `"${workspace}" cannot be the name of a workspace`, {
        next: 'Use up to 63 lower-case letters, digits and "-".',
      });
    }
    this.home = new Home(home);
    this.workspace = workspace;
  }

  /** The path of something that the daemon offers in this workspace. */
  local(...parts: (string | number)[]): string {
    return [LOCAL_API, 'workspaces', this.workspace, ...parts.map(encodeURIComponent)].join('/');
  }

  json<T>(path: string, call: Call = {}): Promise<T> {
    return this.#persist(call, async () => (await readJson((await this.#send(path, call)).response)) as T);
  }

  /** A reply of one JSON value a line. Its iterator throws `Disconnected` if the daemon goes without ending it. */
  async lines<T>(path: string, call: Call = {}): Promise<{ socket: Socket; values: AsyncIterable<T> }> {
    const { response, socket } = await this.#persist(call, () => this.#send(path, call));
    return { socket, values: readLines<T>(response) };
  }

  /** Turns a connection into a raw stream. */
  async stream(path: string, signal?: AbortSignal): Promise<Socket> {
    const call = { headers: { connection: 'upgrade', upgrade: STREAM_PROTOCOL }, signal };
    return (await this.#persist(call, () => this.#send(path, call))).socket;
  }

  async #persist<T>({ passive, signal }: Call, attempt: () => Promise<T>): Promise<T> {
    for (let attempts = 1; ; attempts++) {
      try {
        return await attempt();
      } catch (error) {
        signal?.throwIfAborted();
        if (!hasReason(error, 'NoDaemon', 'Disconnected') || attempts === ATTEMPTS) throw error;
        if (error.reason === 'Disconnected') continue;
        if (passive) throw error;
        this.#starting ??= this.awaitStart(startDaemon(this.home)).finally(
          () => (this.#starting = undefined),
        );
        await this.#starting.catch((failure: unknown) => {
          if (!hasReason(failure, 'DaemonDied') || attempts > 1) throw failure;
        });
      }
    }
  }

  async #connect(signal?: AbortSignal): Promise<Socket> {
    for (;;) {
      try {
        return await connectUnix(this.home.path('daemon.sock'));
      } catch (error) {
        if (codeOf(error) === 'EACCES') this.home.prepare();
        if (codeOf(error) !== 'EAGAIN') {
          throw new TenderError('NoDaemon', 'the daemon is not running', {
            next: 'Start it with: tender up',
            cause: error,
          });
        }
      }
      // The daemon is there, and its queue of connections is full.
      await pause(BUSY_PAUSE_MS, undefined, { signal });
    }
  }

  async #send(path: string, { method, body, headers, signal }: Call): Promise<Reply> {
    const socket = await this.#connect(signal);
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const text = body === undefined ? '' : JSON.stringify(body);
      const all = {
        'content-type': 'application/json',
        'content-length': Buffer.byteLength(text),
        ...headers,
      };
      request({ createConnection: () => socket, path, method, headers: all, signal }, resolve)
        .on('upgrade', (upgraded: IncomingMessage, _, head: Buffer) => {
          socket.unshift(head);
          resolve(upgraded);
        })
        .on('error', (cause) => reject(disconnected(cause)))
        .end(text);
    });
    if ((response.statusCode ?? 0) >= 400) throw errorOf(await readJson(response));
    return { response, socket };
  }
}

/** The error in a Kubernetes Status. */
export function errorOf(status: unknown = {}): TenderError {
  const { reason, message, details } = status as {
    reason?: string;
    message?: string;
    details?: { next?: string };
  };
  return new TenderError(reason ?? 'Unavailable', message ?? 'the daemon refused the request', {
    next: details?.next,
    cause: { details },
  });
}

async function readJson(response: IncomingMessage): Promise<unknown> {
  for await (const value of readLines(response)) return value;
  return undefined;
}

async function* readLines<T>(response: IncomingMessage): AsyncGenerator<T> {
  let rest = '';
  try {
    for await (const chunk of response.setEncoding('utf8')) {
      const lines = (chunk as string).split('\n');
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? '';
      for (const line of lines) if (line) yield JSON.parse(line) as T;
    }
  } catch (error) {
    throw disconnected(error);
  }
  if (rest) yield JSON.parse(rest) as T;
}

function disconnected(cause: unknown): TenderError {
  return new TenderError('Disconnected', 'the daemon stopped answering', {
    next: 'See why with: tender logs',
    cause,
  });
}
