import type { Readable, Writable } from 'node:stream';
import type { PseudoTtyInfo, ServerChannel, Session } from 'ssh2';
import { messageOf } from '../../../host/errors.ts';
import type { Exit } from '../processes.ts';
import { serveSftp } from '../sftp/server.ts';
import { type Command, runWithPipes } from './command.ts';
import type { Conduit } from './conduit.ts';
import { Terminal } from './terminal.ts';

const MAX_VARIABLES = 1024;
const CANNOT_RUN = 126;

/** ssh2 passes no `accept` or `reject` when the client wants no reply, whatever its types say. */
type Reply = (() => void) | undefined;

export function serveSession(session: Session, wrap: (channel: ServerChannel) => Conduit): void {
  const env = new Map<string, string>();
  let terminal: Terminal | undefined;
  let command: Promise<Command> | undefined;

  /** `channel` is missing if the session already has its program. */
  function begin(channel: ServerChannel | undefined, serve: (conduit: Conduit) => Promise<Exit>): void {
    if (!channel) return;
    const conduit = wrap(channel);
    session.once('close', () => conduit.destroy());
    void serve(conduit)
      .catch((error: unknown) => {
        conduit.stderr.write(`tender: ${messageOf(error)}\n`);
        return CANNOT_RUN;
      })
      .then((exit) => conduit.finish(exit));
  }

  const run = (line?: string) => async (conduit: Conduit) => {
    const variables = Object.fromEntries(env);
    command = terminal ? Promise.resolve(terminal.run(line, variables)) : runWithPipes(line, variables);
    return attach(await command, conduit);
  };

  session.on('env', (accept: Reply, reject: Reply, { key, val }) => {
    if (!/^[^=\0]+$/.test(key) || val.includes('\0') || env.size >= MAX_VARIABLES) return reject?.();
    env.set(key, val);
    accept?.();
  });
  session.on('pty', (accept: Reply, _reject, request: PseudoTtyInfo & { term?: string }) => {
    terminal ??= new Terminal(request.term || 'dumb', request);
    accept?.();
  });
  session.on('window-change', (accept: Reply, _reject, size) => {
    terminal?.resize(size);
    accept?.();
  });
  session.on('signal', (accept: Reply, _reject, { name }) => {
    command?.then((running) => running.signal(`SIG${name}`)).catch(() => {});
    accept?.();
  });
  session.on('shell', (accept) => begin(accept(), run()));
  session.on('exec', (accept, _reject, request) => begin(accept(), run(request.command)));
  session.on('subsystem', (accept, reject: Reply, { name }) => {
    if (name === 'sftp') begin(accept() as ServerChannel, (conduit) => serveSftp(conduit).then(() => 0));
    else reject?.();
  });
}

/** As with sshd, a session lasts until the program has exited and nothing holds its output open. */
async function attach(command: Command, conduit: Conduit): Promise<Exit> {
  const { stdin, stdout, stderr } = command;
  const leave = () => {
    command.hangUp();
    for (const stream of [stdin, stdout, stderr]) stream.destroy();
  };
  if (conduit.destroyed) leave();
  else conduit.once('close', leave);
  // A program need not read its input.
  conduit.pipe(stdin).on('error', () => conduit.resume());
  const [exit] = await Promise.all([command.exit, forward(stdout, conduit), forward(stderr, conduit.stderr)]);
  return exit;
}

function forward(from: Readable, to: Writable): Promise<void> {
  from.pipe(to, { end: false });
  return new Promise((resolve) => from.on('error', () => resolve()).once('close', resolve));
}
