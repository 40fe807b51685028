import { formatDuration } from '../../src/kinds/quantity.ts';
import { useValue, Value } from '../data/value.ts';

const seconds = new Value(0);
setInterval(() => document.hidden || seconds.set(seconds.current + 1), 1000);

/** The time, drawing its component again each second. */
export function useNow(): number {
  useValue(seconds);
  return Date.now();
}

const FULL = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'long' });

/** "5m ago" or "in 2h", with the full time as its tooltip. */
export function RelativeTime({ time }: { time: string }) {
  const at = Date.parse(time);
  const ahead = at - useNow();
  if (Number.isNaN(at)) return <>{time}</>;
  // To the minute, so that a machine just rented for two hours ends "in 2h" rather than "in 120m".
  const grain = Math.abs(ahead) > 3_600_000 ? 60_000 : 1;
  const span = formatDuration(Math.round(Math.abs(ahead) / grain) * grain);
  return (
    <time dateTime={time} title={FULL.format(at)}>
      {Math.abs(ahead) < 5000 ? 'just now' : ahead > 0 ? `in ${span}` : `${span} ago`}
    </time>
  );
}
