import { constants } from 'node:os';
import { type Readable, Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { Client, ClientChannel } from 'ssh2';
import { TenderError } from '../host/errors.ts';
import { commandLine } from './command-line.ts';

/** A terminal whose size can change, such as `process.stdout`. */
export interface Terminal {
  rows: number;
  columns: number;
  on(event: 'resize', listener: () => void): unknown;
  off(event: 'resize', listener: () => void): unknown;
}

export interface ExecOptions {
  cwd?: string;
  env?: Record<string, string>;
  /** Default: none, so that the program reads an end of file. */
  stdin?: string | Uint8Array | Readable;
  /** Where output goes as it comes. The stream is not ended. Default: into the result, up to 64 MiB. */
  stdout?: Writable;
  stderr?: Writable;
  /** Run the program on a PTY that keeps to this terminal's size. Its stderr then arrives on stdout. */
  terminal?: Terminal;
  /** Hangs up on the program, and rejects. */
  signal?: AbortSignal;
}

export interface ExecResult {
  /** For a program that a signal ended, 128 plus the signal's number. */
  exitCode: number;
  stdout: string;
  stderr: string;
}

const MAX_CAPTURED = 64 * 2 ** 20;

/** @internal Its types are not ones that users have. */
export async function execOver(
  ssh: Client,
  command: string | readonly string[],
  options: ExecOptions,
): Promise<ExecResult> {
  const { stdin, terminal, signal } = options;
  signal?.throwIfAborted();
  const [out, err] = [new Capture(), new Capture()];
  const { stdout = out, stderr = err } = options;
  const pty = terminal && { term: process.env.TERM || 'xterm', rows: terminal.rows, cols: terminal.columns };
  const { channel, exited } = await open(ssh, commandLine(command, options), pty);

  const stream = typeof stdin === 'object' && 'pipe' in stdin ? stdin : undefined;
  const resize = () => terminal && channel.setWindow(terminal.rows, terminal.columns, 0, 0);
  let fail: (error: unknown) => void = () => {};
  const failed = new Promise<never>((_, reject) => (fail = reject));
  const abort = () => fail(signal?.reason);
  const fallible = [stream, stdout, stderr];
  for (const end of fallible) end?.on('error', fail);
  terminal?.on('resize', resize);
  signal?.addEventListener('abort', abort);
  try {
    signal?.throwIfAborted();
    if (stream?.errored) throw stream.errored;
    if (stream) stream.pipe(channel);
    else channel.end(stdin);
    channel.pipe(stdout, { end: false });
    channel.stderr.pipe(stderr, { end: false });
    const drained = [channel, channel.stderr].map((output) =>
      finished(output, { writable: false }).catch(() => {}),
    );
    const [exitCode] = await Promise.race([Promise.all([exited, ...drained]), failed]);
    return { exitCode, stdout: out.text(), stderr: err.text() };
  } finally {
    signal?.removeEventListener('abort', abort);
    terminal?.off('resize', resize);
    for (const end of fallible) end?.off('error', fail);
    stream?.unpipe(channel);
    channel.unpipe().resume().close();
    channel.stderr.unpipe().resume();
  }
}

function open(ssh: Client, line: string, pty: { term: string; rows: number; cols: number } | undefined) {
  return new Promise<{ channel: ClientChannel; exited: Promise<number> }>((resolve, reject) => {
    ssh.exec(line, { pty }, (error, channel) => {
      if (error)
        return reject(
          new TenderError('ConnectionLost', `the machine did not run the command: ${error.message}`),
        );
      // Listen at once: a quick program's exit can come in the same packet as the reply.
      const exited = new Promise<number>((done, lost) => {
        channel.on('error', () => {});
        channel.once('exit', (code: number | null, name?: NodeJS.Signals) => {
          done(code ?? 128 + ((name && constants.signals[name]) || 0));
        });
        channel.once('close', () =>
          lost(new TenderError('ConnectionLost', 'the connection to the machine was lost')),
        );
      });
      exited.catch(() => {});
      resolve({ channel, exited });
    });
  });
}

class Capture extends Writable {
  readonly #chunks: Buffer[] = [];
  #size = 0;

  override _write(chunk: Buffer, _: unknown, done: (error?: Error) => void): void {
    this.#size += chunk.length;
    if (this.#size > MAX_CAPTURED) {
      return done(
        new TenderError('TooMuchOutput', 'the output is over 64 MiB', {
          next: 'Pass a stream as stdout and stderr.',
        }),
      );
    }
    this.#chunks.push(chunk);
    done();
  }

  text(): string {
    return Buffer.concat(this.#chunks).toString();
  }
}
