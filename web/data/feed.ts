import type { LiveMessage } from '../../src/kinds/console.ts';
import { openSocket } from './api.ts';
import { refreshSession } from './session.ts';

const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 10_000;

export interface Feed {
  /** Skips the wait before the next attempt. */
  retry(): void;
  stop(): void;
}

/** Follows `kinds` until it is stopped, connecting again for as long as the session lasts. */
export function follow(kinds: string[], onMessage: (message: LiveMessage) => void, onLost = () => {}): Feed {
  let socket: WebSocket | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let delay = FIRST_RETRY_MS;
  const over = new AbortController();
  const { signal } = over;

  function connect() {
    socket = openSocket('/live', { kinds: kinds.join(',') });
    socket.onmessage = ({ data }: MessageEvent<string>) => {
      delay = FIRST_RETRY_MS;
      onMessage(JSON.parse(data) as LiveMessage);
    };
    socket.onclose = lose;
  }

  function hangUp() {
    if (!socket) return;
    socket.onclose = socket.onmessage = null;
    socket.close();
    socket = undefined;
  }

  function lose() {
    if (!socket) return;
    hangUp();
    onLost();
    wait();
  }

  function wait() {
    // Spread out, so that a gateway's pages do not all come back at once.
    timer = setTimeout(retry, delay * (0.5 + Math.random() / 2));
    delay = Math.min(2 * delay, LONGEST_RETRY_MS);
  }

  function retry() {
    if (timer === undefined) return;
    clearTimeout(timer);
    timer = undefined;
    // A refused WebSocket does not say why, and the session does.
    refreshSession().then(
      ({ signedIn }) => signal.aborted || (signedIn && connect()),
      () => signal.aborted || wait(),
    );
  }

  // A socket can take minutes to notice that its network has gone.
  addEventListener('offline', lose, { signal });
  addEventListener('online', retry, { signal });
  connect();
  return {
    retry,
    stop() {
      over.abort();
      clearTimeout(timer);
      hangUp();
    },
  };
}
