import { useState } from 'preact/hooks';
import { formatSize } from '../../../src/kinds/quantity.ts';
import type { Sale, Sales } from '../../../src/kinds/sales.ts';
import { call } from '../../data/api.ts';
import { sizeText } from '../../machines/words.ts';
import { StatusBadge } from '../../ui/badge.tsx';
import { Button } from '../../ui/button.tsx';
import { Dialog } from '../../ui/dialog.tsx';
import { Card } from '../../ui/page.tsx';
import { type Column, Table } from '../../ui/table.tsx';
import { RelativeTime } from '../../ui/time.tsx';
import { toast } from '../../ui/toast.tsx';

export function renterOf({ renter }: Sale): string {
  return renter.own ? 'You' : (renter.invitedAs ?? renter.handle ?? renter.did);
}

const nameOf = ({ role, name }: Sale) => role ?? name;
const sizeOf = ({ cpus, mem, disk }: Sale) =>
  [`${cpus} CPU`, ...[mem, disk].filter(Boolean).map((bytes) => sizeText(formatSize(bytes)))].join(' · ');

export function GuestsCard({ sales: { bidders, items } }: { sales: Sales }) {
  const [evicting, setEvicting] = useState<Sale>();
  async function evict(sale: Sale) {
    await call('POST /sales/:namespace/:name/evict', { namespace: sale.namespace, name: sale.name });
    toast(`Evicting ${nameOf(sale)}`);
  }

  const columns: Column<Sale>[] = [
    {
      heading: 'Guest',
      cell: (sale) => (
        <>
          <span class="row-name truncate" title={sale.role}>
            {nameOf(sale)}
          </span>
          <span class="truncate muted small wide-only" title={sale.name}>
            {bidders.length > 1 && `${sale.bidder} · `}
            {sale.name}
          </span>
          <span class="truncate muted small narrow-only">
            {sale.phase} · {renterOf(sale)}
          </span>
          <span class="truncate muted small narrow-only">{sizeOf(sale)}</span>
        </>
      ),
    },
    {
      heading: 'Renter',
      wideOnly: true,
      cell: (sale) => (
        <span class="truncate" title={sale.renter.did}>
          {renterOf(sale)}
        </span>
      ),
    },
    { heading: 'Status', width: '120px', wideOnly: true, cell: ({ phase }) => <StatusBadge phase={phase} /> },
    {
      heading: 'Size',
      wideOnly: true,
      cell: (sale) => (
        <>
          {sizeOf(sale)}
          <p class="muted small">{sale.backend}</p>
        </>
      ),
    },
    {
      heading: 'Expires',
      width: '80px',
      wideOnly: true,
      cell: ({ expiresAt }) => expiresAt && <RelativeTime time={expiresAt} />,
    },
    {
      heading: 'Actions',
      unlabelled: true,
      align: 'end',
      width: '88px',
      cell: (sale) => (
        <Button
          label={`Evict ${nameOf(sale)}`}
          disabled={sale.phase === 'Releasing'}
          onClick={() => setEvicting(sale)}
        >
          Evict
        </Button>
      ),
    },
  ];
  return (
    <Card title="Guests" flush>
      {items.length === 0 ? (
        <p class="no-rows">No guest is running.</p>
      ) : (
        <Table
          label="Guests"
          columns={columns}
          rows={items}
          keyOf={({ namespace, name }) => `${namespace}/${name}`}
        />
      )}
      {evicting && (
        <Dialog
          title={`Evict ${nameOf(evicting)}?`}
          action="Evict"
          danger
          onSubmit={() => evict(evicting)}
          onClose={() => setEvicting(undefined)}
        >
          <p class="wrap">
            The machine is destroyed at once, with its disk. Its renter is told that this host ended it.
          </p>
        </Dialog>
      )}
    </Card>
  );
}
