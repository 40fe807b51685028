import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Objects, Plural } from '../../src/kinds/console.ts';
import { call } from '../data/api.ts';
import { navigate } from '../router.tsx';
import { Button } from '../ui/button.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { toast } from '../ui/toast.tsx';

interface DeleteProps {
  plural: Plural;
  object: Objects[Plural];
  /** The page to go on to. */
  list: string;
  /** What is lost. */
  children: ComponentChildren;
}

export function DeleteButton({ plural, object: { metadata }, list, children }: DeleteProps) {
  const [asking, setAsking] = useState(false);
  const { name, uid } = metadata;
  async function remove() {
    await call('DELETE /objects/:plural/:name', { plural, name, query: { uid } });
    toast(`Deleting ${name}`);
    navigate(list);
  }
  return (
    <>
      <Button disabled={metadata.deletionTimestamp !== undefined} onClick={() => setAsking(true)}>
        Delete
      </Button>
      {asking && (
        <Dialog
          title={`Delete ${name}?`}
          action="Delete"
          danger
          onSubmit={remove}
          onClose={() => setAsking(false)}
        >
          <p>{children}</p>
        </Dialog>
      )}
    </>
  );
}
