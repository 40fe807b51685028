import type { Cluster, ScalerState } from '../../../src/kinds/cluster.ts';
import type { Node, NodeClaim } from '../../../src/kinds/node.ts';
import { useObjects } from '../../data/live.ts';
import { sizeText } from '../../machines/words.ts';
import { StatusBadge } from '../../ui/badge.tsx';
import { Card } from '../../ui/page.tsx';
import { Table } from '../../ui/table.tsx';
import { RelativeTime, useNow } from '../../ui/time.tsx';
import { explainedColumns, Reason } from '../reason.tsx';
import { nodesOf } from './phase.ts';

interface Row {
  node: Node;
  claim?: NodeClaim;
  idleSince?: string;
}

const NODE_COLUMNS = explainedColumns<Row>({
  heading: 'Node',
  name: ({ node }) => node.metadata.name,
  contract: ({ claim }) => claim?.status.infra?.computeContract,
  note: ({
    node: {
      spec: { size },
    },
  }) => `${size.cpus} CPU · ${sizeText(size.mem)} · ${sizeText(size.disk)}`,
  status: (row) => <StatusBadge phase={phaseOf(row)} />,
  details: (row) => <Details {...row} />,
});

/** Until a node has joined, its claim knows more. */
function phaseOf({ node: { status }, claim }: Row): string {
  if (status.phase === 'Ended') return status.ending ? 'Failed' : 'Ended';
  if (status.phase !== 'Pending' || !claim) return status.phase;
  return claim.status.phase === 'Running' ? 'Joining' : claim.status.phase;
}

function Details({ node: { status }, claim, idleSince }: Row) {
  return (
    <>
      <Reason {...(status.message ? status : claim?.status)} />
      {status.phase === 'Running' && status.joinedAt && (
        <p class="muted small">
          Joined <RelativeTime time={status.joinedAt} />
          {idleSince && (
            <>
              , and went idle <RelativeTime time={idleSince} />
            </>
          )}
        </p>
      )}
    </>
  );
}

export function NodesCard({ cluster }: { cluster: Cluster }) {
  const claims = new Map(useObjects('nodeclaims')?.map((claim) => [claim.spec.nodeName, claim]));
  const idle = new Map(Object.entries(cluster.status.scaler?.idleSince ?? {}));
  const rows = nodesOf(cluster, useObjects('nodes')).map((node) => ({
    node,
    claim: claims.get(node.metadata.name),
    idleSince: idle.get(node.metadata.name),
  }));
  return (
    <Card title="Nodes" flush>
      {rows.length === 0 ? (
        <p class="no-rows">No nodes. One is rented when a pod needs it.</p>
      ) : (
        <Table label="Nodes" columns={NODE_COLUMNS} rows={rows} keyOf={({ node }) => node.metadata.uid} />
      )}
      <Backoff until={cluster.status.scaler?.backoffUntil} />
    </Card>
  );
}

function Backoff({ until = '' }: { until?: string }) {
  if (!(Date.parse(until) > useNow())) return null;
  return (
    <p class="card-note">
      A node has failed, so renting is paused. It goes on <RelativeTime time={until} />.
    </p>
  );
}

const POD_COLUMNS = explainedColumns<ScalerState['waiting'][number]>({
  heading: 'Pod',
  name: ({ pod }) => pod.slice(pod.indexOf('/') + 1),
  note: ({ pod }) => `Namespace ${pod.slice(0, pod.indexOf('/'))}`,
  status: ({ reason }) => <code>{reason}</code>,
  details: (waiting) => <Reason {...waiting} />,
});

/** As many as a cluster's status lists. */
const MOST_LISTED = 20;

export function WaitingCard({ cluster }: { cluster: Cluster }) {
  const waiting = cluster.status.scaler?.waiting ?? [];
  if (waiting.length === 0) return null;
  return (
    <Card title="Waiting pods" flush>
      <Table label="Waiting pods" columns={POD_COLUMNS} rows={waiting} keyOf={({ pod }) => pod} />
      {waiting.length >= MOST_LISTED && (
        <p class="card-note">
          There may be more. To see all: <code>kubectl get pods -A</code>
        </p>
      )}
    </Card>
  );
}
