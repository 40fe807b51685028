import type { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { endOf } from '../../src/kinds/lease-terms.ts';
import { Link } from '../router.tsx';
import { StatusBadge } from '../ui/badge.tsx';
import { sentence } from '../ui/states.tsx';
import { type Column, Table } from '../ui/table.tsx';
import { RelativeTime } from '../ui/time.tsx';
import { shownPhaseOf, sizeText } from './words.ts';

function Name({ contract }: { contract: ComputeContract }) {
  const { metadata, status } = contract;
  const [owner] = metadata.ownerReferences ?? [];
  const plain = status.phase === 'Held' || status.reason === 'Released';
  const note = plain ? owner && `${owner.kind} ${owner.name}` : status.message && sentence(status.message);
  return (
    <>
      <Link href={`/machines/${metadata.name}`} class="row-link">
        <span class="truncate">{metadata.name}</span>
      </Link>
      {note && <span class="truncate muted small">{note}</span>}
    </>
  );
}

const COLUMNS: Column<ComputeContract>[] = [
  { heading: 'Name', cell: (contract) => <Name contract={contract} /> },
  { heading: 'Status', width: '128px', cell: (contract) => <StatusBadge phase={shownPhaseOf(contract)} /> },
  { heading: 'CPUs', width: '56px', wideOnly: true, align: 'end', cell: ({ spec }) => spec.cpus },
  { heading: 'Memory', width: '88px', wideOnly: true, align: 'end', cell: ({ spec }) => sizeText(spec.mem) },
  {
    heading: 'Disk',
    width: '80px',
    wideOnly: true,
    align: 'end',
    cell: ({ spec }) => (spec.computeKind === 'vm' ? sizeText(spec.disk) : <span class="muted">–</span>),
  },
  {
    heading: 'Expires',
    align: 'end',
    width: '88px',
    wideOnly: true,
    cell: ({ status }) => {
      const end = endOf(status);
      return end ? <RelativeTime time={end} /> : <span class="muted">–</span>;
    },
  },
  {
    heading: 'Created',
    width: '96px',
    wideOnly: true,
    align: 'end',
    cell: ({ metadata }) => (
      <span class="muted">
        <RelativeTime time={metadata.creationTimestamp} />
      </span>
    ),
  },
];

export function MachinesTable({ contracts }: { contracts: readonly ComputeContract[] }) {
  return <Table label="Machines" columns={COLUMNS} rows={contracts} keyOf={({ metadata }) => metadata.uid} />;
}
