import { useEffect, useRef, useState } from 'preact/hooks';
import { TenderError } from '../../src/host/errors.ts';
import type { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Button } from '../ui/button.tsx';
import { ErrorState } from '../ui/states.tsx';
import type { Shell, ShellState } from './xterm.ts';

interface Props {
  contract: ComputeContract;
  /** Whether another shell could be started. */
  usable: boolean;
}

function describe(state: ShellState): string {
  if (state.type === 'connecting') return 'Connecting…';
  if (state.type === 'ready') return 'Connected';
  if (state.type === 'error') return 'Disconnected';
  if (state.signal) return `The shell was ended by ${state.signal}`;
  return state.code === undefined ? 'The shell has ended' : `The shell exited with code ${state.code}`;
}

export function TerminalPanel({ contract: { metadata }, usable }: Props) {
  const { name, uid } = metadata;
  const screen = useRef<HTMLDivElement>(null);
  const shell = useRef<Shell>(undefined);
  const [state, setState] = useState<ShellState>({ type: 'connecting' });
  const [attempt, setAttempt] = useState(0);
  const [spoken, setSpoken] = useState(false);

  useEffect(() => {
    const closed = new AbortController();
    setState({ type: 'connecting' });
    // xterm is several times the size of the rest of the console.
    import('./xterm.ts').then(
      ({ openShell }) => {
        if (screen.current && !closed.signal.aborted)
          shell.current = openShell(screen.current, { name, uid }, setState, closed.signal);
      },
      () =>
        setState({
          type: 'error',
          reason: 'NotLoaded',
          message: 'the terminal did not load',
          next: 'Reload the page.',
        }),
    );
    return () => closed.abort();
  }, [name, uid, attempt]);
  useEffect(() => shell.current?.speak(spoken), [spoken, state]);

  const over = state.type === 'exit' || state.type === 'error';
  return (
    <section class="card terminal-panel" aria-label="Terminal">
      <header>
        <div class="row">
          <h2>Terminal</h2>
          <output class="muted small">{describe(state)}</output>
        </div>
        <div class="row">
          {!over && (
            <span class="muted small wide-only">
              <kbd>Shift</kbd> <kbd>Tab</kbd> leaves the terminal
            </span>
          )}
          {over && usable && <Button onClick={() => setAttempt(attempt + 1)}>Start a new shell</Button>}
          <button class="button quiet for-keyboard" aria-pressed={spoken} onClick={() => setSpoken(!spoken)}>
            Screen reader mode: {spoken ? 'on' : 'off'}
          </button>
        </div>
      </header>
      {state.type === 'error' && usable && (
        <div class="card-body">
          <ErrorState error={new TenderError(state.reason, state.message, state)} />
        </div>
      )}
      <div class={over ? 'screen over' : 'screen'}>
        <div ref={screen} />
      </div>
    </section>
  );
}
