import { useValue, Value } from '../data/value.ts';
import { Icon } from './icon.tsx';

const current = new Value<string | undefined>(undefined);
let timer: ReturnType<typeof setTimeout> | undefined;

/** Confirms, for a few seconds, that something was done. A failure belongs beside its cause instead. */
export function toast(message: string): void {
  current.set(message);
  clearTimeout(timer);
  timer = setTimeout(() => current.set(undefined), 5000);
}

export function Toasts() {
  const message = useValue(current);
  return (
    <output class="toasts">
      {message && (
        <span class="toast wrap">
          <Icon name="check" />
          {message}
        </span>
      )}
    </output>
  );
}
