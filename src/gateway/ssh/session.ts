import { constants } from 'node:os';
import type { Client, ClientCallback, ClientChannel, PseudoTtyOptions, ServerChannel, Session } from 'ssh2';
import { messageOf } from '../../host/errors.ts';
import { Conduit } from '../../machines/guest/ssh/conduit.ts';
import type { Guest } from './reach.ts';
import { lineOf } from './words.ts';

/** The exit code by which ssh says that the fault was not the command's. */
const FAILED = 255;
const MAX_ENV_LENGTH = 128 * 1024;

/** ssh2 passes no `accept` or `reject` when the client wants no reply, whatever its types say. */
type Reply = (() => void) | undefined;

/** A session whose program has been asked for. */
export interface Listener {
  say(text: string): void;
  /** Says why, and ends the session, unless its program has ended by itself. */
  fail(why: string): void;
}

/**
 * Carries one session to the guest. Each request is granted at once, since ssh2 drops input that comes before that,
 * and the machine may be a while yet. `begun` resolves to the guest, or to nothing if the session has been failed.
 */
export function carrySession(
  session: Session,
  begun: (listener: Listener) => Promise<Guest | undefined>,
): void {
  const env = new Map<string, string>();
  let envLength = 0;
  let pty: PseudoTtyOptions | undefined;
  let inner: ClientChannel | undefined;

  /** `channel` is missing if the session already has its program. */
  function begin(channel: ServerChannel | undefined, open: (guest: Client, opened: ClientCallback) => void) {
    if (!channel) return;
    const outer = new Conduit(channel);
    let hasEnded = false;
    session.once('close', () => outer.destroy());
    outer.stderr.on('error', () => {});

    function say(text: string): void {
      // A terminal is raw by now, and a line would otherwise start where the last one ended.
      if (!outer.destroyed) outer.stderr.write(`${lineOf(text)}${pty ? '\r\n' : '\n'}`);
    }

    function fail(why: string): void {
      if (hasEnded) return;
      hasEnded = true;
      say(why);
      void outer.finish(FAILED);
    }

    function join({ socket }: Guest, opened: ClientChannel): void {
      inner = opened.on('error', () => {});
      const leave = () => {
        opened.unpipe().resume().close();
        opened.stderr.unpipe().resume();
      };
      if (outer.destroyed) return leave();
      outer.once('close', leave);
      if (pty) resize();
      let exit: number | NodeJS.Signals | undefined;
      opened.once('exit', (code: number | null, signal: NodeJS.Signals) => {
        exit = code ?? (Object.hasOwn(constants.signals, signal) ? signal : FAILED);
        hasEnded = true;
      });
      outer.pipe(opened);
      opened.pipe(outer, { end: false });
      opened.stderr.pipe(outer.stderr, { end: false });
      const ends = [
        new Promise((resolve) => opened.once('close', resolve)),
        new Promise((resolve) => opened.stderr.once('end', resolve)),
      ];
      void Promise.all(ends).then(() => {
        if (exit !== undefined) void outer.finish(exit);
        // If the whole connection has gone, its owner knows better why.
        else if (!socket.destroyed) fail('the machine closed the session');
      });
    }

    const refused = (error: unknown) => fail(`the machine refused the session: ${messageOf(error)}`);
    begun({ say, fail })
      .then((guest) => {
        if (guest && !outer.destroyed)
          open(guest.client, (error, opened) => (error ? refused(error) : join(guest, opened)));
      })
      .catch(refused);
  }

  const resize = () => inner?.setWindow(pty?.rows ?? 0, pty?.cols ?? 0, pty?.height ?? 0, pty?.width ?? 0);

  session.on('env', (accept: Reply, reject: Reply, { key, val }) => {
    envLength += key.length + val.length + 1;
    if (envLength > MAX_ENV_LENGTH) return reject?.();
    env.set(key, val);
    accept?.();
  });
  session.on('pty', (accept: Reply, _reject, request) => {
    pty = request as PseudoTtyOptions;
    accept?.();
  });
  session.on('window-change', (accept: Reply, _reject, size) => {
    pty &&= { ...pty, ...size };
    if (pty) resize();
    accept?.();
  });
  session.on('signal', (accept: Reply, reject: Reply, { name }) => {
    try {
      inner?.signal(name);
      accept?.();
    } catch {
      // The protocol has no such signal.
      reject?.();
    }
  });
  session.on('shell', (accept) =>
    begin(accept(), (guest, opened) => guest.shell(pty ?? false, { env: Object.fromEntries(env) }, opened)),
  );
  session.on('exec', (accept, _reject, { command }) =>
    begin(accept(), (guest, opened) => guest.exec(command, { pty, env: Object.fromEntries(env) }, opened)),
  );
  session.on('subsystem', (accept, _reject, { name }) =>
    begin(accept() as ServerChannel, (guest, opened) => guest.subsys(name, opened)),
  );
}
