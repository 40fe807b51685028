import { useState } from 'preact/hooks';
import type { ListedGrant } from '../../../src/kinds/console.ts';
import { useLoad } from '../../data/action.ts';
import { call } from '../../data/api.ts';
import { Button } from '../../ui/button.tsx';
import { Command } from '../../ui/copy.tsx';
import { Dialog } from '../../ui/dialog.tsx';
import { Field } from '../../ui/field.tsx';
import { Card } from '../../ui/page.tsx';
import { ErrorState, Loading } from '../../ui/states.tsx';
import { type Column, Table } from '../../ui/table.tsx';
import { RelativeTime } from '../../ui/time.tsx';
import { toast } from '../../ui/toast.tsx';

const LIFETIMES = { 3600: '1 hour', 28_800: '8 hours', 604_800: '7 days', 2_592_000: '30 days' };

/** A cluster keeps its kubeconfigs' rights itself, so it must be `ready`. */
export function KubeconfigsCard({ name, ready }: { name: string; ready: boolean }) {
  const { value, error, reload } = useLoad(
    async (signal) => (ready ? call('GET /clusters/:name/kubeconfigs', { name, signal }) : undefined),
    ready,
  );
  const [issuing, setIssuing] = useState(false);
  const [lifetime, setLifetime] = useState('28800');
  const [revoking, setRevoking] = useState<string>();
  const file = `${name}.kubeconfig`;

  async function issue() {
    const { kubeconfig } = await call('POST /clusters/:name/kubeconfigs', {
      name,
      body: { ttlSeconds: Number(lifetime) },
    });
    save(file, kubeconfig);
    toast(`Downloaded ${file}`);
    reload();
  }
  async function revoke(id: string) {
    await call('DELETE /clusters/:name/kubeconfigs/:id', { name, id });
    toast(`Revoked ${id}`);
    reload();
  }

  const columns: Column<ListedGrant>[] = [
    { heading: 'Id', cell: ({ id }) => <code>{id}</code> },
    { heading: 'Issued', wideOnly: true, cell: ({ issuedAt }) => <RelativeTime time={issuedAt} /> },
    {
      heading: 'Expires',
      cell: ({ expiresAt }) => (expiresAt ? <RelativeTime time={expiresAt} /> : 'Never'),
    },
    {
      heading: 'Actions',
      unlabelled: true,
      align: 'end',
      width: '104px',
      cell: ({ id }) => (
        <Button label={`Revoke ${id}`} onClick={() => setRevoking(id)}>
          Revoke
        </Button>
      ),
    },
  ];
  return (
    <Card
      title="Kubeconfigs"
      flush
      actions={
        <Button icon="download" disabled={!ready} onClick={() => setIssuing(true)}>
          Download a kubeconfig
        </Button>
      }
    >
      {!ready ? (
        <p class="no-rows">Kubeconfigs can be made and revoked while the cluster is ready.</p>
      ) : error !== undefined ? (
        <div class="card-body">
          <ErrorState error={error} onRetry={reload} />
        </div>
      ) : !value ? (
        <Loading />
      ) : value.items.length === 0 ? (
        <p class="no-rows">None yet. Download one to use this cluster with kubectl.</p>
      ) : (
        <>
          <Table label="Kubeconfigs" columns={columns} rows={value.items} keyOf={({ id }) => id} />
          <div class="card-note">
            <Command text={`kubectl --kubeconfig ${file} get pods`} />
          </div>
        </>
      )}
      {issuing && (
        <Dialog
          title="Download a kubeconfig"
          action="Download"
          onSubmit={issue}
          onClose={() => setIssuing(false)}
        >
          <p>Whoever has the file is an administrator of {name}, until it expires or you revoke it.</p>
          <Field label="It works for" options={LIFETIMES} value={lifetime} onInput={setLifetime} />
        </Dialog>
      )}
      {revoking && (
        <Dialog
          title={`Revoke ${revoking}?`}
          action="Revoke"
          danger
          onSubmit={() => revoke(revoking)}
          onClose={() => setRevoking(undefined)}
        >
          <p>That kubeconfig stops working. The others go on.</p>
        </Dialog>
      )}
    </Card>
  );
}

function save(name: string, text: string): void {
  // With a type that it knows, a browser would add to the name.
  const href = URL.createObjectURL(new Blob([text], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
