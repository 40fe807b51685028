import { useState } from 'preact/hooks';
import type { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { parseDuration } from '../../src/kinds/quantity.ts';
import { call } from '../data/api.ts';
import { Button } from '../ui/button.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { Field } from '../ui/field.tsx';
import { Notice } from '../ui/states.tsx';

export function ExtendButton({ contract: { metadata } }: { contract: ComputeContract }) {
  const [asking, setAsking] = useState(false);
  return (
    <>
      <Button onClick={() => setAsking(true)}>Extend</Button>
      {asking && <ExtendDialog name={metadata.name} uid={metadata.uid} onClose={() => setAsking(false)} />}
    </>
  );
}

function ExtendDialog({ name, uid, onClose }: { name: string; uid: string; onClose: () => void }) {
  const [ttl, setTtl] = useState('1d');
  const [tried, setTried] = useState(false);
  const ttlSeconds = parseDuration(ttl.trim());

  async function extend() {
    setTried(true);
    if (!ttlSeconds) return false;
    return call('POST /contracts/:name/extend', { name, query: { uid }, body: { ttlSeconds } });
  }

  return (
    <Dialog title={`Extend ${name}`} action="Ask the bidder" onSubmit={extend} onClose={onClose}>
      <Field
        label="Time from now"
        hint="Such as 8h or 2d. The expiry moves once the bidder has signed it."
        value={ttl}
        error={tried && !ttlSeconds ? 'Give a time such as 30m, 2h or 1d.' : undefined}
        onInput={setTtl}
      />
    </Dialog>
  );
}

/** A renewal that fails, or an extension that is refused or under way. */
export function LeaseNotice({ contract: { status } }: { contract: ComputeContract }) {
  const { lease, extension } = status;
  const trouble = lease?.failure ?? extension?.failure ?? extension?.refusal;
  if (trouble)
    return (
      <Notice tone="bad" title={`Not renewed: ${trouble.message}`}>
        {trouble.next}
      </Notice>
    );
  return extension && !extension.answeredAt ? (
    <Notice tone="busy" title="Waiting for the bidder to sign a later expiry" />
  ) : null;
}
