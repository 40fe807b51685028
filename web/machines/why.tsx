import type { ComponentChildren } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { describeSkew, TO_SET_CLOCK } from '../../src/kinds/clocks.ts';
import type { Plural } from '../../src/kinds/console.ts';
import type { Account } from '../../src/kinds/why.ts';
import { useLoad } from '../data/action.ts';
import { call } from '../data/api.ts';
import { StatusBadge } from '../ui/badge.tsx';
import { Card } from '../ui/page.tsx';
import { ErrorState, Loading, sentence } from '../ui/states.tsx';
import { RelativeTime } from '../ui/time.tsx';

const LOOK_AGAIN_MS = 15_000;
const SETTLE_MS = 400;

/** Changes a moment after `version` does, and now and then besides: events and linked objects change on their own. */
function useRound(version: string): number {
  const [{ round, seen }, setState] = useState({ round: 0, seen: version });
  const latest = useRef(version);
  latest.current = version;
  const behind = seen !== version;
  useEffect(() => {
    const timer = setInterval(
      () => document.hidden || setState({ round: round + 1, seen: latest.current }),
      behind ? SETTLE_MS : LOOK_AGAIN_MS,
    );
    return () => clearInterval(timer);
  }, [round, behind]);
  return round;
}

/** What `tender why` says of an object and of those that it leads to. `version` is its resourceVersion. */
export function Why({ plural, name, version }: { plural: Plural; name: string; version: string }) {
  const { value, error, reload } = useLoad(
    (signal) => call('GET /objects/:plural/:name/why', { plural, name, signal }),
    useRound(version),
  );
  return (
    <Card title="Why" flush>
      {error ? (
        <div class="card-body">
          <ErrorState error={error} onRetry={reload} />
        </div>
      ) : !value ? (
        <Loading />
      ) : (
        <ol class="entries why">
          {value.items.map((account) => (
            <AccountOf key={`${account.kind}/${account.name}`} account={account} />
          ))}
        </ol>
      )}
    </Card>
  );
}

/** Its steps, bids, entries and output are left to the page, which draws them in full. */
function remarksOf(account: Account): [label: string, text: ComponentChildren][] {
  const { unattended, next, deleting, drained, clocks = [], warnings = [], backends = [], events } = account;
  const remarks: [string, ComponentChildren][] = [
    ['Stalled', unattended],
    ['Next', next],
    ['Ends', account.ends],
    ['Deleting', deleting && `held by ${deleting.join(', ')}`],
    ['Drained', drained && 'it sells nothing new'],
  ];
  for (const { name, skewMs } of clocks)
    remarks.push(['Clock', `${name} is ${describeSkew(skewMs)}. ${TO_SET_CLOCK}`]);
  for (const warning of warnings) remarks.push(['Warning', warning]);
  for (const backend of backends.filter(({ state }) => state === 'Unfit'))
    remarks.push([`No ${backend.name}`, [backend.message, backend.next].filter(Boolean).join('. ')]);
  for (const { reason, message, count, lastTimestamp } of events)
    remarks.push([
      reason,
      <>
        {message} ({count > 1 && `${count} times, last `}
        <RelativeTime time={lastTimestamp} />)
      </>,
    ]);
  return remarks.filter(([, text]) => text);
}

function AccountOf({ account }: { account: Account }) {
  const { kind, name, depth, phase, reason, message } = account;
  return (
    <li class={depth > 0 ? 'linked wrap' : 'wrap'}>
      <div class="spread">
        <div>
          <span class="muted small">{kind}</span>
          <span class="truncate" title={name}>
            {name}
          </span>
        </div>
        {phase && <StatusBadge phase={phase} />}
      </div>
      {message && (
        <p>
          {sentence(message)} {reason && reason !== phase && <span class="muted">({reason})</span>}
        </p>
      )}
      {remarksOf(account).map(([label, text], index) => (
        <p key={index} class="small">
          <strong>{label}:</strong> {text}
        </p>
      ))}
    </li>
  );
}
