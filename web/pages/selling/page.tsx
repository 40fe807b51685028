import type { Stock } from '../../../src/kinds/sales.ts';
import { useAction } from '../../data/action.ts';
import { call } from '../../data/api.ts';
import { useSales } from '../../data/live.ts';
import { StatusBadge } from '../../ui/badge.tsx';
import { Button } from '../../ui/button.tsx';
import { Command } from '../../ui/copy.tsx';
import { Card, PageHeader } from '../../ui/page.tsx';
import { EmptyState, ErrorState, Loading, Notice } from '../../ui/states.tsx';
import { Meter } from '../meter.tsx';
import { GuestsCard } from './guests.tsx';
import { UsageCard } from './usage.tsx';

export function SellingPage() {
  const sales = useSales();
  return (
    <>
      <PageHeader title="Selling" description="Who runs what on this host, and how much is left to sell." />
      {!sales ? (
        <Loading />
      ) : sales.bidders.length === 0 ? (
        <Card flush>
          <EmptyState
            icon="selling"
            title="This host sells nothing"
            actions={<Command text="tender up --profile bidder" />}
          >
            Offer its spare CPUs and memory to the people whom you trust.
          </EmptyState>
        </Card>
      ) : (
        <>
          {sales.bidders.map((stock) => (
            <BidderCard key={`${stock.namespace}/${stock.name}`} stock={stock} />
          ))}
          <GuestsCard sales={sales} />
          <UsageCard sales={sales} />
        </>
      )}
    </>
  );
}

function BidderCard({ stock: { namespace, name, state, used, total } }: { stock: Stock }) {
  const drained = state === 'Draining' || state === 'Drained';
  const toggle = useAction(() =>
    call('PATCH /bidders/:namespace/:name', { namespace, name, body: { drained: !drained } }),
  );
  const verb = drained ? 'Resume' : 'Drain';
  return (
    <Card
      title={`Bidder ${name}`}
      actions={
        <>
          <StatusBadge phase={state} />
          {state !== 'Down' && (
            <Button label={`${verb} ${name}`} busy={toggle.busy} onClick={toggle.run}>
              {verb}
            </Button>
          )}
        </>
      }
    >
      {toggle.error !== undefined && <ErrorState error={toggle.error} />}
      {drained && <Notice title="It sells nothing new">Guests that run are left as they are.</Notice>}
      {state === 'Down' && (
        <Notice tone="bad" title="It is down, and so can sell nothing and end no guest">
          To see why:{' '}
          <code>
            tender why bidder/{name}
            {namespace !== 'default' && ` -n ${namespace}`}
          </code>
        </Notice>
      )}
      <div class="meters">
        <Meter label="Guests" used={used.guests} limit={total.guests} />
        <Meter label="CPUs" used={used.cpus} limit={total.cpus} />
        <Meter label="Memory" used={used.mem} limit={total.mem} bytes />
        <Meter label="Disk" used={used.disk} limit={total.disk} bytes />
      </div>
    </Card>
  );
}
