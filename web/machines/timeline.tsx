import type { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Card } from '../ui/page.tsx';
import { useNow } from '../ui/time.tsx';
import { type Step, stepsOf } from './steps.ts';
import { spanText } from './words.ts';

const CLOCK = new Intl.DateTimeFormat(undefined, {
  hour: '2-digit',
  minute: '2-digit',
  second: '2-digit',
  fractionalSecondDigits: 3,
  hourCycle: 'h23',
});
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium' });

const UNSEEN: Partial<Record<Step['state'], string>> = { current: 'now', ahead: 'not yet' };

export function Timeline({ contract }: { contract: ComputeContract }) {
  const now = useNow();
  const steps = stepsOf(contract);
  const endOf = ({ at, from = 0 }: Step) => at ?? Math.max(now, from);
  const scaled = steps.filter(({ setUp, state }) => setUp && state !== 'ahead');
  const start = steps[0]?.at ?? now;
  const total = Math.max(1, ...scaled.map((step) => endOf(step) - start));
  const share = (ms: number) => `${(100 * Math.max(0, ms)) / total}%`;
  const ready = contract.status.contract?.timestamps.network;
  return (
    <Card
      title="Timeline"
      actions={
        <span class="muted small">
          {DAY.format(start)}
          {ready && ` · ready in ${spanText(total)}`}
        </span>
      }
      flush
    >
      <ol class="timeline">
        {steps.map((step) => {
          const { label, state, from, at, setUp } = step;
          return (
            <li key={label} class={state}>
              <span class="step">
                {label}
                {UNSEEN[state] && <span class="visually-hidden">, {UNSEEN[state]}</span>}
              </span>
              <span class="muted clock">
                {at !== undefined && (
                  <time dateTime={new Date(at).toISOString()} title={DAY.format(at)}>
                    {CLOCK.format(at)}
                  </time>
                )}
              </span>
              <span class="track" aria-hidden="true">
                {from !== undefined &&
                  (setUp ? (
                    <span
                      class="bar"
                      style={{ left: share(from - start), width: share(endOf(step) - from) }}
                    />
                  ) : (
                    <span class="unscaled" />
                  ))}
              </span>
              <span class="took">{from !== undefined && spanText(endOf(step) - from)}</span>
            </li>
          );
        })}
      </ol>
    </Card>
  );
}
