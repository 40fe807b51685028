import { useEffect, useState } from 'preact/hooks';
import { useLoad } from '../../data/action.ts';
import { call } from '../../data/api.ts';
import { Card } from '../../ui/page.tsx';
import { ErrorState, Loading } from '../../ui/states.tsx';
import { type Column, Table } from '../../ui/table.tsx';
import { Choice } from '../choice.tsx';
import { since, spanOf } from './geometry.ts';
import { clockText, Plot, type Sample } from './plot.tsx';

const POLL_MS = 2000;

const HOUR = { label: '1 hour', length: 3_600_000 };
const WINDOWS = [{ label: '10 min', length: 600_000 }, HOUR, { label: 'All', length: Infinity }];

const COLUMNS: Column<Sample>[] = [
  { heading: 'From', width: '34%', cell: ({ at }) => clockText(at) },
  { heading: 'Pending', align: 'end', cell: ({ pending }) => pending },
  { heading: 'Starting', align: 'end', cell: ({ starting }) => starting },
  { heading: 'Nodes', align: 'end', cell: ({ nodes }) => nodes },
];

export function HistoryCard({ name }: { name: string }) {
  const { value, error, reload } = useLoad((signal) => call('GET /clusters/:name/history', { name, signal }));
  const [shown, setShown] = useState(HOUR);
  const [listed, setListed] = useState(false);
  // From each answer on, so that a slow one is not given up for the next.
  useEffect(() => {
    const timer = setInterval(() => {
      if (document.hidden) return;
      clearInterval(timer);
      reload();
    }, POLL_MS);
    return () => clearInterval(timer);
    // oxlint-disable-next-line react/exhaustive-deps -- `reload` is a new function each time, and always the same in effect.
  }, [value, error]);

  const span = value && spanOf(value.samples, value.now, shown.length);
  const samples = span ? since(value.samples, span.from) : [];
  return (
    <Card
      title="Nodes and pending pods"
      flush
      actions={<Choice label="Time shown" options={WINDOWS} value={shown} onChange={setShown} />}
    >
      {error !== undefined ? (
        <div class="card-body">
          <ErrorState error={error} />
        </div>
      ) : !span ? (
        <Loading />
      ) : samples.length === 0 ? (
        <p class="no-rows">The plot begins once the cluster is ready.</p>
      ) : (
        <>
          <Plot samples={samples} span={span} />
          <details class="plot-table" onToggle={({ currentTarget }) => setListed(currentTarget.open)}>
            <summary>Show as a table</summary>
            {listed && (
              <Table
                label="Changes"
                columns={COLUMNS}
                rows={samples.toReversed()}
                keyOf={(sample) => Object.values(sample).join()}
              />
            )}
          </details>
        </>
      )}
    </Card>
  );
}
