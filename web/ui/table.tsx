import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { Button } from './button.tsx';

export interface Column<Row> {
  heading: string;
  cell: (row: Row) => ComponentChildren;
  /** A CSS width. Columns with none share the rest. */
  width?: string;
  align?: 'end';
  /** Left out at phone widths. */
  wideOnly?: boolean;
  /** The heading is for screen readers alone, as over a column of buttons. */
  unlabelled?: boolean;
}

interface TableProps<Row> {
  label: string;
  columns: Column<Row>[];
  rows: readonly Row[];
  keyOf: (row: Row) => string;
}

const PAGE_SIZE = 50;

const classOf = <Row,>({ align, wideOnly }: Column<Row>) => `${align ?? ''} ${wideOnly ? 'wide-only' : ''}`;

/** Draws one page of rows at a time. A `<Link class="row-link">` in a cell makes its whole row a link. */
export function Table<Row>({ label, columns, rows, keyOf }: TableProps<Row>) {
  const [wanted, setPage] = useState(0);
  const last = Math.max(0, Math.ceil(rows.length / PAGE_SIZE) - 1);
  const page = Math.min(wanted, last);
  const first = page * PAGE_SIZE;
  const shown = rows.slice(first, first + PAGE_SIZE);
  return (
    <>
      <table class="table" aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.heading} scope="col" class={classOf(column)} style={{ width: column.width }}>
                <span class={column.unlabelled ? 'visually-hidden' : undefined}>{column.heading}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map((column) => (
                <td key={column.heading} class={classOf(column)}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {last > 0 && (
        <nav class="pager" aria-label={`Pages of ${label}`}>
          <output class="muted">
            {first + 1}–{first + shown.length} of {rows.length.toLocaleString('en')}
          </output>
          <Button icon="left" label="Previous page" disabled={page === 0} onClick={() => setPage(page - 1)} />
          <Button icon="right" label="Next page" disabled={page === last} onClick={() => setPage(page + 1)} />
        </nav>
      )}
    </>
  );
}
