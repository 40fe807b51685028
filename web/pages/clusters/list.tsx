import { useState } from 'preact/hooks';
import type { Cluster } from '../../../src/kinds/cluster.ts';
import { useObjects } from '../../data/live.ts';
import { Link } from '../../router.tsx';
import { StatusBadge } from '../../ui/badge.tsx';
import { Button } from '../../ui/button.tsx';
import { Card, PageHeader } from '../../ui/page.tsx';
import { EmptyState, Loading, sentence } from '../../ui/states.tsx';
import { type Column, Table } from '../../ui/table.tsx';
import { RelativeTime } from '../../ui/time.tsx';
import { CreateDialog } from './create.tsx';
import { nodeCount, phaseOf } from './phase.ts';

export function ClustersPage() {
  const [clusters, nodes] = [useObjects('clusters'), useObjects('nodes')];
  const [creating, setCreating] = useState(false);
  const create = (
    <Button variant="primary" icon="plus" onClick={() => setCreating(true)}>
      Create a cluster
    </Button>
  );
  const columns: Column<Cluster>[] = [
    {
      heading: 'Name',
      cell: (cluster) => (
        <>
          <Link class="row-link" href={`/clusters/${cluster.metadata.name}`}>
            {cluster.metadata.name}
          </Link>
          <span class="truncate muted small">{noteOf(cluster)}</span>
        </>
      ),
    },
    { heading: 'Status', width: '128px', cell: (cluster) => <StatusBadge phase={phaseOf(cluster)} /> },
    { heading: 'Nodes', width: '110px', wideOnly: true, cell: (cluster) => nodeCount(cluster, nodes) },
    {
      heading: 'Created',
      width: '110px',
      align: 'end',
      wideOnly: true,
      cell: ({ metadata }) => <RelativeTime time={metadata.creationTimestamp} />,
    },
  ];
  return (
    <>
      <PageHeader
        title="Clusters"
        description="Kubernetes that rents its nodes when pods need them."
        actions={clusters?.length !== 0 && create}
      />
      <Card flush>
        {!clusters ? (
          <Loading />
        ) : clusters.length === 0 ? (
          <EmptyState icon="cluster" title="No clusters yet" actions={create}>
            A cluster starts with no nodes. When a pod needs one, a machine is rented and joins. When the work
            is gone, so is the machine.
          </EmptyState>
        ) : (
          <Table label="Clusters" columns={columns} rows={clusters} keyOf={({ metadata }) => metadata.uid} />
        )}
      </Card>
      {creating && <CreateDialog onClose={() => setCreating(false)} />}
    </>
  );
}

function noteOf({ status }: Cluster): string | undefined {
  if (status.phase !== 'Ready') return status.message && sentence(status.message);
  const [first] = status.scaler?.waiting ?? [];
  return first && `${first.pod}: ${first.message}`;
}
