import type { AnyInfra } from '../../../src/kinds/infra.ts';
import { useObjects } from '../../data/live.ts';
import { Link } from '../../router.tsx';
import { StatusBadge } from '../../ui/badge.tsx';
import { LinkButton } from '../../ui/button.tsx';
import { Card, PageHeader } from '../../ui/page.tsx';
import { EmptyState, Loading } from '../../ui/states.tsx';
import { type Column, Table } from '../../ui/table.tsx';
import { RelativeTime } from '../../ui/time.tsx';
import { endOf, pathOf } from './infra.ts';

const COLUMNS: Column<AnyInfra>[] = [
  {
    heading: 'Name',
    cell: (infra) => (
      <>
        <Link class="row-link" href={pathOf(infra.kind, infra.metadata.name)}>
          {infra.metadata.name}
        </Link>
        <span class="truncate muted small">{summaryOf(infra)}</span>
      </>
    ),
  },
  { heading: 'Status', width: '128px', cell: ({ status }) => <StatusBadge phase={status.phase} /> },
  {
    heading: 'Deployed',
    width: '110px',
    wideOnly: true,
    cell: ({ spec, status }) =>
      `${status.contracts?.filter(({ phase }) => phase === 'Deployed').length ?? 0} of ${spec.contracts.length}`,
  },
  {
    heading: 'Ends',
    width: '110px',
    wideOnly: true,
    cell(infra) {
      const end = endOf(infra);
      return end ? <RelativeTime time={end} /> : <span class="muted">When deleted</span>;
    },
  },
  {
    heading: 'Created',
    width: '110px',
    align: 'end',
    wideOnly: true,
    cell: ({ metadata }) => <RelativeTime time={metadata.creationTimestamp} />,
  },
];

function summaryOf({ spec, status }: AnyInfra): string {
  const failed = status.contracts?.find(({ phase }) => phase === 'Failed');
  if (failed?.message) return `${failed.name}: ${failed.message}`;
  if (spec.clusterRef) return `The nodes of the cluster ${spec.clusterRef.name}`;
  return spec.description ?? spec.contracts.map(({ name }) => name).join(', ');
}

export function InfraListPage() {
  const [lasting, ephemeral] = [useObjects('infras'), useObjects('ephemeralinfras')];
  const all = lasting && ephemeral && [...lasting, ...ephemeral];
  const apply = (
    <LinkButton href="/apply" variant="primary" icon="file">
      Apply YAML
    </LinkButton>
  );
  return (
    <>
      <PageHeader
        title="Infra"
        description="Sets of machines, declared together."
        actions={all?.length !== 0 && apply}
      />
      <Card flush>
        {!all ? (
          <Loading />
        ) : all.length === 0 ? (
          <EmptyState icon="infra" title="Nothing is declared yet" actions={apply}>
            List machines in a manifest, and Tender rents each one, and can rent it again if it fails.
          </EmptyState>
        ) : (
          <Table
            label="Infra"
            columns={COLUMNS}
            rows={all.sort((a, b) => a.metadata.name.localeCompare(b.metadata.name))}
            keyOf={({ metadata }) => metadata.uid}
          />
        )}
      </Card>
    </>
  );
}
