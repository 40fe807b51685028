import { gibibytes } from './words.ts';

interface MeterProps {
  label: string;
  used: number;
  /** Default: there is none. */
  limit?: number;
  bytes?: boolean;
}

const NEARLY_FULL = 0.8;

export function Meter({ label, used, limit, bytes }: MeterProps) {
  const figure = bytes ? gibibytes : (amount: number) => amount.toLocaleString('en');
  const rest = limit === undefined ? 'with no limit' : `of ${figure(limit)}${bytes ? ' GiB' : ''}`;
  const share = limit === undefined || used === 0 ? 0 : Math.min(1, used / limit);
  return (
    <div class="meter">
      <span class="muted small">{label}</span>
      <p>
        <strong>{figure(used)}</strong> <span class="muted">{rest}</span>
      </p>
      {limit !== undefined && (
        <div class={share < NEARLY_FULL ? 'meter-bar' : 'meter-bar tight'} aria-hidden="true">
          {share > 0 && <span style={{ width: `${share * 100}%` }} />}
        </div>
      )}
    </div>
  );
}
