import { useObjects } from '../data/live.ts';
import { StatusBadge } from '../ui/badge.tsx';
import { Card, PageHeader } from '../ui/page.tsx';
import { Table } from '../ui/table.tsx';

export function MachinesPage() {
  const contracts = useObjects('computecontracts') ?? [];
  return (
    <>
      <PageHeader title="Machines" />
      <Card flush>
        <Table
          label="Machines"
          rows={contracts}
          keyOf={({ metadata }) => metadata.uid}
          columns={[
            { heading: 'Name', cell: ({ metadata }) => metadata.name },
            { heading: 'Status', cell: ({ status }) => <StatusBadge phase={status.phase} /> },
          ]}
        />
      </Card>
    </>
  );
}
