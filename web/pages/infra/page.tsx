import type { AnyInfra, Entry, EntryStatus } from '../../../src/kinds/infra.ts';
import { useObjects } from '../../data/live.ts';
import { sizeText } from '../../machines/words.ts';
import { Link } from '../../router.tsx';
import { StatusBadge } from '../../ui/badge.tsx';
import { LinkButton } from '../../ui/button.tsx';
import { Card, Facts, PageHeader } from '../../ui/page.tsx';
import { EmptyState, Loading, Notice, sentence } from '../../ui/states.tsx';
import { Table } from '../../ui/table.tsx';
import { RelativeTime } from '../../ui/time.tsx';
import { DeleteButton } from '../delete.tsx';
import { explainedColumns, Reason } from '../reason.tsx';
import { count } from '../words.ts';
import { endOf } from './infra.ts';

const PARENT = { href: '/infra', label: 'Infra' };

const RECORD_PROBLEMS: Record<string, string> = { Synced: 'False', SyncConflict: 'True' };

export function InfraPage({ plural, name }: { plural: 'infras' | 'ephemeralinfras'; name: string }) {
  const all: AnyInfra[] | undefined = useObjects(plural);
  const infra = all?.find(({ metadata }) => metadata.name === name);
  if (!all) return <Loading />;
  if (!infra)
    return (
      <>
        <PageHeader title={name} parent={PARENT} />
        <Card flush>
          <EmptyState
            icon="infra"
            title="There is no such Infra"
            actions={<LinkButton href="/infra">See all Infra</LinkButton>}
          >
            It {plural === 'infras' ? 'was deleted' : 'has ended'}, or never had this name.
          </EmptyState>
        </Card>
      </>
    );

  const { metadata, spec, status } = infra;
  const end = endOf(infra);
  const cluster = spec.clusterRef?.name;
  const rows = rowsOf(infra);
  const recordProblem = status.conditions?.find(
    (each) => RECORD_PROBLEMS[each.type] === each.status,
  )?.message;
  return (
    <>
      <PageHeader
        title={name}
        parent={PARENT}
        badge={<StatusBadge phase={status.phase} />}
        description={spec.description}
        actions={
          !cluster && (
            <DeleteButton plural={plural} object={infra} list="/infra">
              Its machines are released, and what is on their disks is lost.
            </DeleteButton>
          )
        }
      />
      {recordProblem && (
        <Notice tone="warn" title="Its public record needs a look">
          {sentence(recordProblem)}
        </Notice>
      )}
      <Card>
        <Facts
          facts={{
            Kind: infra.kind,
            Deployed: `${rows.filter((row) => row.status?.phase === 'Deployed').length} of ${rows.length}`,
            Created: <RelativeTime time={metadata.creationTimestamp} />,
            Ends: end ? <RelativeTime time={end} /> : 'When deleted',
            'Nodes of': cluster && <Link href={`/clusters/${cluster}`}>{cluster}</Link>,
            'Public record': status.record && <code>{status.record.uri}</code>,
          }}
        />
      </Card>
      <Card title="Entries" flush>
        {rows.length === 0 ? (
          <p class="no-rows">It has no entries. Add some under spec.contracts, and apply it again.</p>
        ) : (
          <Table label="Entries" columns={COLUMNS} rows={rows} keyOf={(row) => row.name} />
        )}
      </Card>
    </>
  );
}

interface Row {
  name: string;
  entry?: Entry;
  status?: EntryStatus;
}

/** An entry that was removed keeps its status until its machine has gone. */
function rowsOf({ spec, status }: AnyInfra): Row[] {
  const rows = new Map<string, Row>(spec.contracts.map((entry) => [entry.name, { name: entry.name, entry }]));
  for (const each of status.contracts ?? [])
    rows.set(each.name, { ...rows.get(each.name), name: each.name, status: each });
  return [...rows.values()];
}

const COLUMNS = explainedColumns<Row>({
  heading: 'Entry',
  name: ({ name }) => name,
  contract: ({ status }) => status?.computeContract,
  note: ({ entry }) => sizeOf(entry),
  status: ({ status }) => <StatusBadge phase={status?.phase ?? 'Pending'} />,
  details: (row) => <Details {...row} />,
});

function sizeOf(entry?: Entry): string {
  if (!entry) return 'Removed';
  return entry.computeKind === 'deno'
    ? 'Sandbox'
    : `${entry.cpus} CPU · ${sizeText(entry.mem)} · ${sizeText(entry.disk)}`;
}

function Details({ status }: Row) {
  if (!status) return null;
  const { phase, message, drift = [], restart } = status;
  return (
    <>
      <Reason {...status} next={restart?.pending ? undefined : status.next} />
      {!message && phase === 'Staged' && <p class="muted">Nothing is rented until its state is Requested.</p>}

      {restart?.pending && (
        <p class="muted small">
          {count(restart.failures, 'failure')} in a row. Next attempt:{' '}
          <RelativeTime time={restart.pending.at} />.
        </p>
      )}
      {drift.length > 0 && (
        <p class="muted small">Edited, but not in effect until the next rental: {drift.join(', ')}.</p>
      )}
    </>
  );
}
