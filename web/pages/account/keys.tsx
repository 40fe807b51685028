import { useState } from 'preact/hooks';
import type { ClaimedKey } from '../../../src/kinds/console.ts';
import { useLoad } from '../../data/action.ts';
import { call } from '../../data/api.ts';
import { useSession } from '../../data/session.ts';
import { Button } from '../../ui/button.tsx';
import { Command } from '../../ui/copy.tsx';
import { Dialog } from '../../ui/dialog.tsx';
import { Field } from '../../ui/field.tsx';
import { Card } from '../../ui/page.tsx';
import { ErrorState, Loading } from '../../ui/states.tsx';
import { type Column, Table } from '../../ui/table.tsx';
import { RelativeTime } from '../../ui/time.tsx';
import { toast } from '../../ui/toast.tsx';

const nameOf = ({ name, type }: ClaimedKey) => name || type;

export function KeysCard() {
  const { mode, ssh } = useSession();
  const { value, error, reload } = useLoad((signal) => call('GET /keys', { signal }));
  const [adding, setAdding] = useState(false);
  const [removing, setRemoving] = useState<ClaimedKey>();

  async function remove(key: ClaimedKey) {
    await call('DELETE /keys/:id', { id: key.id });
    toast(`Removed ${nameOf(key)}`);
    reload();
  }

  const columns: Column<ClaimedKey>[] = [
    {
      heading: 'Key',
      cell: (key) => (
        <>
          <span class="row-name truncate" title={key.name}>
            {nameOf(key)}
          </span>
          <code class="muted">{key.fingerprint}</code>
        </>
      ),
    },
    { heading: 'Type', width: '160px', wideOnly: true, cell: ({ type }) => type },
    {
      heading: 'Added',
      width: '90px',
      wideOnly: true,
      cell: ({ createdAt }) => createdAt && <RelativeTime time={createdAt} />,
    },
    {
      heading: 'Actions',
      unlabelled: true,
      align: 'end',
      width: '108px',
      cell: (key) => (
        <Button label={`Remove ${nameOf(key)}`} onClick={() => setRemoving(key)}>
          Remove
        </Button>
      ),
    },
  ];
  return (
    <Card
      title="SSH keys"
      description="Each logs in as you at a gateway, and so can rent machines."
      flush
      actions={
        <Button icon="plus" onClick={() => setAdding(true)}>
          Add a key
        </Button>
      }
    >
      {error !== undefined ? (
        <div class="card-body">
          <ErrorState error={error} onRetry={reload} />
        </div>
      ) : !value ? (
        <Loading />
      ) : value.items.length === 0 ? (
        <p class="no-rows">No keys yet. Add your public key to get a fresh machine with plain ssh.</p>
      ) : (
        <Table label="SSH keys" columns={columns} rows={value.items} keyOf={({ id }) => id} />
      )}
      {ssh ? (
        <div class="card-note stack tight">
          <p>This rents a machine and logs you in. Leaving releases it.</p>
          <Command text={`ssh ${ssh.user}@${ssh.host}${ssh.port === 22 ? '' : ` -p ${ssh.port}`}`} />
        </div>
      ) : (
        mode === 'gateway' && <p class="card-note">This gateway serves no ssh at present.</p>
      )}
      {adding && <AddDialog onAdded={reload} onClose={() => setAdding(false)} />}
      {removing && (
        <Dialog
          title={`Remove ${nameOf(removing)}?`}
          action="Remove"
          danger
          onSubmit={() => remove(removing)}
          onClose={() => setRemoving(undefined)}
        >
          <p>
            Its record is deleted from your repo, so it no longer logs in as you, here or at any other service
            that reads that record, such as Tangled.
          </p>
        </Dialog>
      )}
    </Card>
  );
}

function AddDialog({ onAdded, onClose }: { onAdded: () => void; onClose: () => void }) {
  const [key, setKey] = useState('');
  const [name, setName] = useState('');
  // The daemon would refuse it too, but a private key must not leave this browser.
  const isPrivate = /PRIVATE KEY|PuTTY-User-Key-File/.test(key);

  async function add() {
    if (isPrivate) return false;
    const added = await call('POST /keys', { body: { key, name: name.trim() || undefined } });
    toast(`Added ${nameOf(added)}`);
    return onAdded();
  }
  return (
    <Dialog title="Add an ssh key" action="Add" onSubmit={add} onClose={onClose}>
      <Field
        label="Public key"
        required
        rows={4}
        placeholder="ssh-ed25519 AAAA…"
        hint={
          <>
            The line in <code>~/.ssh/id_ed25519.pub</code>. If you have none, run{' '}
            <code>ssh-keygen -t ed25519</code>.
          </>
        }
        error={
          isPrivate
            ? 'This is a private key, and it is not sent. Paste the file whose name ends in .pub.'
            : undefined
        }
        value={key}
        onInput={setKey}
      />
      <Field
        label="Name"
        placeholder="The key's comment"
        hint="The key and its name are public, in your repo."
        value={name}
        onInput={setName}
      />
    </Dialog>
  );
}
