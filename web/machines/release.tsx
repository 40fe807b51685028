import { useState } from 'preact/hooks';
import type { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { call } from '../data/api.ts';
import { Button } from '../ui/button.tsx';
import { Dialog } from '../ui/dialog.tsx';

export function ReleaseButton({ contract: { metadata, status } }: { contract: ComputeContract }) {
  const { name, uid, ownerReferences: [owner] = [] } = metadata;
  const [asking, setAsking] = useState(false);
  return (
    <>
      <Button onClick={() => setAsking(true)}>Release</Button>
      {asking && (
        <Dialog
          danger
          title={`Release ${name}?`}
          action="Release the machine"
          onSubmit={() =>
            call('POST /contracts/:name/release', {
              name,
              query: { uid, force: status.dark ? 'true' : undefined },
            })
          }
          onClose={() => setAsking(false)}
        >
          <p>
            {status.dark
              ? 'Its bidder is dark, so the machine may run on until that is back. The contract stays, as Abandoned, until then.'
              : 'The machine stops and its disk is erased.'}{' '}
            This cannot be undone.
          </p>
          {owner && (
            <p class="wrap">
              It belongs to the {owner.kind} <strong>{owner.name}</strong>, which may rent another in its
              place.
            </p>
          )}
        </Dialog>
      )}
    </>
  );
}
