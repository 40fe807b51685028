import { FitAddon } from '@xterm/addon-fit';
import { Terminal } from '@xterm/xterm';
import type { TerminalMessage, TerminalRequest } from '../../src/kinds/console.ts';
import { openSocket } from '../data/api.ts';

export type ShellState = { type: 'connecting' } | TerminalMessage;

export interface Shell {
  /** Turns xterm's support for screen readers on or off. It slows the drawing. */
  speak(on: boolean): void;
}

/** A long paste is sent in frames of this size. */
const FRAME_BYTES = 65_536;

const LOST: ShellState = {
  type: 'error',
  reason: 'Disconnected',
  message: 'the connection to the machine was lost',
  next: 'Start a new shell. To keep a program running through this, start it under tmux or nohup.',
};

/** False for the keys that are the browser's: Shift+Tab, which is the way out, and Ctrl+C over a selection. */
function isForShell(terminal: Terminal, { key, shiftKey, ctrlKey }: KeyboardEvent): boolean {
  return !(key === 'Tab' && shiftKey) && !(key === 'c' && ctrlKey && terminal.hasSelection());
}

function openTerminal(parent: HTMLElement, signal: AbortSignal): Terminal {
  const style = getComputedStyle(parent);
  const terminal = new Terminal({
    fontFamily: style.getPropertyValue('--mono'),
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: 5000,
    minimumContrastRatio: 4.5,
    theme: { background: style.getPropertyValue('--screen'), foreground: '#e3e6ea', cursor: '#4fd1c0' },
    // The machine's output is text: a link in it leads nowhere.
    linkHandler: { activate() {} },
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.attachCustomKeyEventHandler((event) => isForShell(terminal, event));
  terminal.open(parent);
  fit.fit();
  terminal.focus();
  const resizes = new ResizeObserver(() => fit.fit());
  resizes.observe(parent);
  // So that the next Ctrl+C interrupts.
  parent.addEventListener('copy', () => terminal.clearSelection(), { signal });
  signal.addEventListener('abort', () => {
    resizes.disconnect();
    terminal.dispose();
  });
  return terminal;
}

/** Draws a shell of the contract's machine in `parent`, until `signal` aborts. */
export function openShell(
  parent: HTMLElement,
  { name, uid }: { name: string; uid: string },
  onState: (state: ShellState) => void,
  signal: AbortSignal,
): Shell {
  const terminal = openTerminal(parent, signal);
  const socket = openSocket(`/contracts/${name}/terminal`, { uid, cols: terminal.cols, rows: terminal.rows });
  socket.binaryType = 'arraybuffer';
  signal.addEventListener('abort', () => socket.close());

  let state: ShellState = { type: 'connecting' };
  /** What is typed before the shell has started. */
  const early: (string | Uint8Array<ArrayBuffer>)[] = [];
  function send(frame: (typeof early)[number]) {
    if (state.type === 'connecting') early.push(frame);
    else if (socket.readyState === WebSocket.OPEN) socket.send(frame);
  }
  const ask = (request: TerminalRequest) => send(JSON.stringify(request));
  function type(bytes: Uint8Array<ArrayBuffer>) {
    for (let at = 0; at < bytes.length; at += FRAME_BYTES) send(bytes.subarray(at, at + FRAME_BYTES));
  }
  function enter(next: ShellState) {
    state = next;
    terminal.options.disableStdin = next.type !== 'ready';
    for (const frame of early.splice(0)) send(frame);
    onState(next);
  }

  terminal.onData((text) => type(new TextEncoder().encode(text)));
  terminal.onBinary((text) => type(Uint8Array.from(text, (char) => char.charCodeAt(0))));
  terminal.onResize(({ cols, rows }) => ask({ type: 'resize', cols, rows }));
  socket.addEventListener(
    'message',
    ({ data }: MessageEvent<string | ArrayBuffer>) => {
      if (typeof data === 'string') enter(JSON.parse(data) as TerminalMessage);
      else terminal.write(new Uint8Array(data), () => ask({ type: 'ack', bytes: data.byteLength }));
    },
    { signal },
  );
  socket.addEventListener('close', () => ['connecting', 'ready'].includes(state.type) && enter(LOST), {
    signal,
  });

  return { speak: (on) => void (signal.aborted || (terminal.options.screenReaderMode = on)) };
}
