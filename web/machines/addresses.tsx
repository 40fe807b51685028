import { useState } from 'preact/hooks';
import type { Address } from '../../src/kinds/address.ts';
import type { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { useAction, useLoad } from '../data/action.ts';
import { call } from '../data/api.ts';
import { useObjects } from '../data/live.ts';
import { Button } from '../ui/button.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { Field } from '../ui/field.tsx';
import { Card } from '../ui/page.tsx';
import { ErrorState } from '../ui/states.tsx';

/** The addresses of an entry belong to its Infra, so that they outlast each rental. */
export function MachineAddresses({ contract: { metadata } }: { contract: ComputeContract }) {
  const [owner] = metadata.ownerReferences ?? [];
  const infras = useObjects(owner?.kind === 'EphemeralInfra' ? 'ephemeralinfras' : 'infras');
  if (!owner) return <Addresses target={metadata.name} version={metadata.generation} />;
  const infra = infras?.find((each) => each.metadata.uid === owner.uid);
  const entry = infra?.status.contracts?.find(({ computeContract }) => computeContract === metadata.name);
  return infra && entry ? (
    <Addresses target={`${owner.name}/${entry.name}`} version={infra.metadata.generation} />
  ) : null;
}

interface Props {
  /** A contract's name, `INFRA/ENTRY` or `cluster/NAME`. */
  target: string;
  /** The generation of the object that holds them. */
  version: number;
  /** Whether they lead to a cluster's Services. */
  services?: boolean;
}

export function Addresses({ target, version, services = false }: Props) {
  const [adding, setAdding] = useState(false);
  const { value, error, reload } = useLoad((signal) => call('GET /addresses', { signal }), version);
  const addresses = value?.items.filter(
    (each) => each.target === target && services === (each.service !== undefined),
  );
  const remove = useAction(({ url: _url, ...body }: Address) => call('POST /addresses/remove', { body }));
  const failure = error ?? remove.error;
  return (
    <Card
      title="Addresses"
      actions={
        <Button icon="plus" onClick={() => setAdding(true)}>
          {services ? 'Expose a Service' : 'Expose a port'}
        </Button>
      }
      flush
    >
      {failure !== undefined && (
        <div class="card-body">
          <ErrorState error={failure} onRetry={error ? reload : undefined} />
        </div>
      )}
      {addresses?.length === 0 && (
        <p class="card-body muted small">
          Nothing is exposed. A gateway can give a web server here a stable address.
        </p>
      )}
      <ul class="entries">
        {addresses?.map((address) => {
          const { service, port, url } = address;
          const what = service ? `${service}, port ${port}` : `port ${port}`;
          return (
            <li key={what} class="spread">
              <div class="wrap">
                {url ? (
                  <a href={url} target="_blank" rel="noopener noreferrer">
                    {url}
                  </a>
                ) : (
                  'No gateway serves it now'
                )}
                <p class="muted small">Leads to {what}</p>
              </div>
              <Button
                variant="quiet"
                icon="close"
                label={`Stop exposing ${what}`}
                onClick={() => remove.run(address)}
              />
            </li>
          );
        })}
      </ul>
      {adding && <ExposeDialog target={target} services={services} onClose={() => setAdding(false)} />}
    </Card>
  );
}

function ExposeDialog({
  target,
  services,
  onClose,
}: {
  target: string;
  services: boolean;
  onClose: () => void;
}) {
  const [service, setService] = useState('');
  const [port, setPort] = useState('');
  const [tried, setTried] = useState(false);
  const isPort = /^[1-9]\d*$/.test(port.trim()) && Number(port) <= 65_535;
  async function expose() {
    setTried(true);
    return (
      isPort &&
      call('POST /addresses', {
        body: { target, port: Number(port), service: services ? service.trim() : undefined },
      })
    );
  }
  return (
    <Dialog
      title={services ? 'Expose a Service' : 'Expose a port'}
      action="Expose"
      onSubmit={expose}
      onClose={onClose}
    >
      <p>Anyone who has the address can reach it, with no sign-in. It carries HTTP and WebSockets.</p>
      {services && (
        <Field label="Service" required hint="NAME, or NAME.NAMESPACE" value={service} onInput={setService} />
      )}
      <Field
        label="Port"
        inputMode="numeric"
        placeholder="8080"
        error={tried && !isPort ? 'Give a number from 1 to 65535.' : undefined}
        value={port}
        onInput={setPort}
      />
    </Dialog>
  );
}
