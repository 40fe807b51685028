import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasReason, TenderError } from '../host/errors.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { obstacleOf } from '../kinds/contract-phase.ts';
import type { Api } from './api.ts';
import { type OnProgress, releaseContract } from './contracts.ts';
import { type ExecOptions, execOver, type ExecResult } from './exec.ts';
import { extendContract } from './extend.ts';
import { localFailure } from './local-failure.ts';
import { contractsOf } from './objects.ts';
import type { Session } from './session.ts';
import { logIn, openPort, type SshConnection } from './ssh.ts';

/** The bidder says why a machine ended only once it is gone, a little after its connections have broken. */
const WORD_DELAY = 2000;
/** A VM stops its agent long before it has shut down. This is the longest that we wait for that. */
const SHUTDOWN_DELAY = 30_000;

export interface CopyOptions {
  /** Put a folder's contents at `to` itself, even if that exists already. */
  contents?: boolean;
  signal?: AbortSignal;
}

export interface UploadOptions extends CopyOptions {
  /** Leave out what git ignores, and `.git` itself. */
  gitignore?: boolean;
}

/** A rented machine. It keeps the process alive only while a call is under way. */
export class Machine {
  /** The contract, as it stood when the machine was ready. */
  readonly contract: ComputeContract;
  readonly #api: Api;
  readonly #session: Session | undefined;
  #ssh: Promise<SshConnection> | undefined;
  #running = 0;

  /** @internal */
  constructor(api: Api, contract: ComputeContract, session?: Session) {
    this.contract = contract;
    this.#api = api;
    this.#session = session;
  }

  get name(): string {
    return this.contract.metadata.name;
  }

  /**
   * Runs a program as root. A list is its arguments, each passed as it is; a string is a line for the shell.
   * A program that fails does not throw: look at `exitCode`.
   */
  async exec(command: string | readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    const explain = (error: unknown) => this.#explain(error, options.signal);
    const { client, socket } = await this.#connect().catch(explain);
    if (this.#running++ === 0) socket.ref();
    try {
      return await execOver(client, command, options).catch(explain);
    } finally {
      if (--this.#running === 0) socket.unref();
    }
  }

  /** Copies a file or folder to the machine. As with `cp -r`, it goes inside `to` if that is a folder already. */
  async upload(from: string, to: string, options: UploadOptions = {}): Promise<void> {
    const { upload } = await import('./copy.ts');
    await upload(this.#execUntil(options.signal), from, to, options).catch((error: NodeJS.ErrnoException) => {
      throw localFailure(error, `cannot read ${error.path ?? from}`);
    });
  }

  /** Copies a file or folder from the machine. As with `cp -r`, it goes inside `to` if that is a folder already. */
  async download(from: string, to: string, options: CopyOptions = {}): Promise<void> {
    const { download } = await import('./copy.ts');
    await download(this.#execUntil(options.signal), from, to, options).catch((error: unknown) => {
      throw localFailure(error, `cannot write ${to}`);
    });
  }

  /** A TCP stream to a port on the machine's loopback. */
  connect(port: number): Promise<Duplex> {
    return openPort(this.#api, this.contract, port);
  }

  /** Has the machine end `ttlSeconds` from now, and resolves to that time once the bidder has signed it. Throws if it refuses. */
  async extend(ttlSeconds: number, options: { signal?: AbortSignal } = {}): Promise<Date> {
    const { status } = await extendContract(this.#api, this.contract, ttlSeconds, options);
    return new Date(status.expiresAt ?? '');
  }

  /**
   * Gives the machine back, and resolves once it is gone. It does no harm to repeat it. If the bidder stays dark,
   * it throws `Abandoned`. With `force` it waits two seconds at most, so the machine may still run.
   */
  async release({ onProgress, force }: { onProgress?: OnProgress; force?: boolean } = {}): Promise<void> {
    try {
      await releaseContract(this.#api, this.contract, onProgress, { force });
    } finally {
      this.#session?.close();
      void this.#ssh?.then(
        ({ socket }) => socket.destroy(),
        () => {},
      );
    }
  }

  #execUntil(signal?: AbortSignal) {
    return (command: readonly string[], options?: ExecOptions) => this.exec(command, { ...options, signal });
  }

  #connect(): Promise<SshConnection> {
    const forget = () => (this.#ssh = undefined);
    return (this.#ssh ??= logIn(this.#api, this.contract).then(
      (connection) => {
        connection.socket.once('close', forget);
        return connection;
      },
      (error: unknown) => {
        forget();
        throw error;
      },
    ));
  }

  /** A broken connection is usually the sign of something that the contract can name. */
  async #explain(error: unknown, signal?: AbortSignal): Promise<never> {
    if (!hasReason(error, 'ConnectionLost', 'LoginFailed', 'NotHeld')) throw error;
    const patience = new AbortController();
    const giveUp = () => patience.abort();
    const limit = setTimeout(giveUp, error.reason === 'ConnectionLost' ? SHUTDOWN_DELAY : WORD_DELAY);
    const waiting = signal ? AbortSignal.any([signal, patience.signal]) : patience.signal;
    void this.#whileEnding(waiting).then(giveUp, giveUp);
    const obstacle = await this.#obstacle(waiting);
    clearTimeout(limit);
    giveUp();
    signal?.throwIfAborted();
    const next = `See how it is with: tender why contract/${this.name}`;
    throw obstacle ?? new TenderError(error.reason, error.message, { next });
  }

  async #obstacle(signal: AbortSignal): Promise<TenderError | undefined> {
    try {
      for await (const state of contractsOf(this.#api).follow(this.contract, signal)) {
        const obstacle = obstacleOf(state);
        if (obstacle) return obstacle;
      }
    } catch {}
    return undefined;
  }

  /** A machine seems to be ending while its bidder answers, and says that it has lost touch with it. */
  async #whileEnding(signal: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(WORD_DELAY, undefined, { signal });
      try {
        return void (await openPort(this.#api, this.contract, 22, signal)).destroy();
      } catch (error) {
        if (!hasReason(error, 'NotRunning', 'ChannelClosed', 'NotHeld')) return;
      }
    }
  }
}
