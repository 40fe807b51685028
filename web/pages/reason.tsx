import type { ComponentChildren } from 'preact';
import { Link } from '../router.tsx';
import { sentence } from '../ui/states.tsx';
import type { Column } from '../ui/table.tsx';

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

interface Explained<Row> {
  heading: string;
  name: (row: Row) => string;
  /** The contract that the row leads to, if it has one. */
  contract?: (row: Row) => string | undefined;
  note: (row: Row) => string;
  status: (row: Row) => ComponentChildren;
  details: (row: Row) => ComponentChildren;
}

/** For things that each have a status and a reason. On a phone the reason goes below, where it has the whole width. */
export function explainedColumns<Row>({
  heading,
  name,
  contract,
  note,
  status,
  details,
}: Explained<Row>): Column<Row>[] {
  function first(row: Row) {
    const target = contract?.(row);
    return (
      <>
        <div class="explained">
          <div>
            {target ? (
              <Link class="row-link" href={`/machines/${target}`}>
                {name(row)}
              </Link>
            ) : (
              <span class="row-name">{name(row)}</span>
            )}
            <p class="muted small">{note(row)}</p>
          </div>
          <div class="narrow-only">{status(row)}</div>
        </div>
        <div class="narrow-only">{details(row)}</div>
      </>
    );
  }
  return [
    { heading, cell: first },
    { heading: 'Status', width: '168px', wideOnly: true, cell: status },
    { heading: 'Details', width: '50%', wideOnly: true, cell: details },
  ];
}
