import { useEffect, useRef } from 'preact/hooks';
import type { Feed } from '../data/feed.ts';
import { connectionLost, followObjects } from '../data/live.ts';
import { useSession } from '../data/session.ts';
import { useValue } from '../data/value.ts';
import { Button } from '../ui/button.tsx';
import { Notice } from '../ui/states.tsx';

/** Keeps the lists live, and says so when it cannot. */
export function Connection() {
  const { mode } = useSession();
  const feed = useRef<Feed>(undefined);
  useEffect(() => (feed.current = followObjects()).stop, []);
  if (!useValue(connectionLost)) return null;
  return (
    <div class="connection">
      <Notice
        tone="warn"
        title="The connection is lost. Reconnecting…"
        actions={<Button onClick={() => feed.current?.retry()}>Try now</Button>}
      >
        What you see may be out of date.{' '}
        {mode === 'local' && (
          <>
            If the daemon has stopped, run <code>tender ui</code> for a new link.
          </>
        )}
      </Notice>
    </div>
  );
}
