import { useState } from 'preact/hooks';
import type { Cluster } from '../../../src/kinds/cluster.ts';
import { formatSeconds } from '../../../src/kinds/quantity.ts';
import { useAction } from '../../data/action.ts';
import { call } from '../../data/api.ts';
import { useObjects } from '../../data/live.ts';
import { Addresses } from '../../machines/addresses.tsx';
import { StatusBadge } from '../../ui/badge.tsx';
import { Button, LinkButton } from '../../ui/button.tsx';
import { Dialog } from '../../ui/dialog.tsx';
import { Card, Facts, PageHeader } from '../../ui/page.tsx';
import { EmptyState, ErrorState, Loading, Notice, sentence } from '../../ui/states.tsx';
import { RelativeTime } from '../../ui/time.tsx';
import { DeleteButton } from '../delete.tsx';
import { HistoryCard } from './history.tsx';
import { KubeconfigsCard } from './kubeconfigs.tsx';
import { NodesCard, WaitingCard } from './nodes.tsx';
import { nodeCount, phaseOf } from './phase.ts';

const PARENT = { href: '/clusters', label: 'Clusters' };

export function ClusterPage({ name }: { name: string }) {
  const clusters = useObjects('clusters');
  const cluster = clusters?.find(({ metadata }) => metadata.name === name);
  if (cluster) return <Existing key={cluster.metadata.uid} cluster={cluster} />;
  if (!clusters) return <Loading />;
  return (
    <>
      <PageHeader title={name} parent={PARENT} />
      <Card flush>
        <EmptyState
          icon="cluster"
          title="There is no such cluster"
          actions={<LinkButton href="/clusters">See all clusters</LinkButton>}
        >
          It was deleted, or never had this name.
        </EmptyState>
      </Card>
    </>
  );
}

function Existing({ cluster }: { cluster: Cluster }) {
  const { metadata, spec, status } = cluster;
  const { name } = metadata;
  const nodes = useObjects('nodes');
  const phase = phaseOf(cluster);
  const [stopping, setStopping] = useState(false);
  const setRunning = (running: boolean) => call('PATCH /clusters/:name', { name, body: { running } });
  const start = useAction(() => setRunning(true));
  return (
    <>
      <PageHeader
        title={name}
        parent={PARENT}
        badge={<StatusBadge phase={phase} />}
        actions={
          <>
            <Button
              variant={spec.running ? 'secondary' : 'primary'}
              disabled={phase === 'Deleting'}
              busy={start.busy}
              onClick={() => (spec.running ? setStopping(true) : start.run())}
            >
              {spec.running ? 'Stop' : 'Start'}
            </Button>
            <DeleteButton plural="clusters" object={cluster} list="/clusters">
              Its nodes are released, and everything in it is deleted for good. To keep its data, stop it
              instead.
            </DeleteButton>
          </>
        }
      />
      {start.error !== undefined && <ErrorState error={start.error} />}
      {phase === 'Stopped' ? (
        <Notice title="This cluster is stopped">
          It rents nothing and answers nobody. Its data is kept.
        </Notice>
      ) : (
        phase !== 'Ready' && (
          <Notice
            tone={phase === 'Unavailable' ? 'bad' : 'busy'}
            title={sentence(status.message ?? `${phase}…`)}
          >
            {status.next}
          </Notice>
        )
      )}
      {status.scaler?.notices.map(({ reason, message, next }) => (
        <Notice key={`${reason} ${message}`} tone="warn" title={sentence(message)}>
          {next}
        </Notice>
      ))}
      <Card>
        <Facts
          facts={{
            Nodes: nodeCount(cluster, nodes),
            'Fewest nodes': spec.minNodes,
            'Idle nodes kept for': formatSeconds(spec.idleHoldSeconds),
            Isolation: spec.isolation === 'vm' ? 'VMs only' : 'Any',
            Created: <RelativeTime time={metadata.creationTimestamp} />,
          }}
        />
      </Card>
      <HistoryCard name={name} />
      <WaitingCard cluster={cluster} />
      <NodesCard cluster={cluster} />
      <KubeconfigsCard name={name} ready={phase === 'Ready'} />
      <Addresses target={`cluster/${name}`} version={metadata.generation} services />

      {stopping && (
        <Dialog
          title={`Stop ${name}?`}
          action="Stop"
          danger
          onSubmit={() => setRunning(false)}
          onClose={() => setStopping(false)}
        >
          <p>
            Its nodes are released, and their pods and volumes go with them. Its objects stay, for when you
            start it again.
          </p>
        </Dialog>
      )}
    </>
  );
}
