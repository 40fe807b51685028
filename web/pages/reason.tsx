import { sentence } from '../ui/states.tsx';

/** Why something is as it is, and what to do about it. For a table's cell. */
export function Reason({ reason, message, next }: { reason?: string; message?: string; next?: string }) {
  const words = message ?? reason;
  return (
    <>
      {words && <p title={reason}>{sentence(words)}</p>}
      {next && <p class="muted small">{next}</p>}
    </>
  );
}
