import { useState } from 'preact/hooks';
import { NAME_PATTERN } from '../../../src/kinds/names.ts';
import { MAX_CLUSTER_NAME, MAX_NODES } from '../../../src/kinds/node-network.ts';
import { call } from '../../data/api.ts';
import { remember } from '../../data/live.ts';
import { useSession } from '../../data/session.ts';
import { navigate } from '../../router.tsx';
import { Dialog } from '../../ui/dialog.tsx';
import { Field } from '../../ui/field.tsx';

const USUAL_MOST = 10;
const IDLE_HOLDS = { 30: '30 seconds', 120: '2 minutes', 600: '10 minutes', 3600: '1 hour' };
const ISOLATIONS = { any: 'Whatever the market gives', vm: 'Only VMs, each with its own kernel' };

export function CreateDialog({ onClose }: { onClose: () => void }) {
  const { mode, quotas } = useSession();
  const quota = quotas.find(({ name }) => name === 'machines')?.limit ?? Infinity;
  const [name, setName] = useState('');
  const [least, setLeast] = useState('0');
  const [most, setMost] = useState(String(Math.min(USUAL_MOST, quota)));
  const [idleHold, setIdleHold] = useState('120');
  const [isolation, setIsolation] = useState('any');
  const [tried, setTried] = useState(false);

  const faults = {
    name: faultOfName(name.trim()),
    most: faultOfCount(most),
    least: faultOfCount(least) ?? (Number(least) > Number(most) ? 'This is more than the most.' : undefined),
  };
  const shown = tried ? faults : undefined;

  async function create() {
    setTried(true);
    if (Object.values(faults).some(Boolean)) return false;
    const spec = {
      minNodes: Number(least),
      maxNodes: Number(most),
      idleHoldSeconds: Number(idleHold),
      isolation: isolation === 'vm' ? ('vm' as const) : undefined,
    };
    const cluster = await call('POST /clusters', { body: { name: name.trim(), spec } });
    remember('clusters', cluster);
    return navigate(`/clusters/${cluster.metadata.name}`);
  }

  return (
    <Dialog title="Create a cluster" action="Create" onSubmit={create} onClose={onClose}>
      <Field label="Name" required placeholder="demo" value={name} onInput={setName} error={shown?.name} />
      <div class="columns" style={{ '--column': '120px' }}>
        <Field
          label="Fewest nodes"
          required
          inputMode="numeric"
          hint="Rented even with no pods."
          value={least}
          onInput={setLeast}
          error={shown?.least}
        />
        <Field
          label="Most nodes"
          required
          inputMode="numeric"
          hint="Beyond this, pods wait."
          value={most}
          onInput={setMost}
          error={shown?.most}
        />
      </div>
      <Field label="Keep an idle node for" options={IDLE_HOLDS} value={idleHold} onInput={setIdleHold} />
      {mode === 'local' && (
        <Field
          label="Nodes"
          options={ISOLATIONS}
          hint={
            isolation === 'any' &&
            'If your daemon runs as root, a node that it sells you is not isolated: a pod can become root on this host.'
          }
          value={isolation}
          onInput={setIsolation}
        />
      )}
    </Dialog>
  );
}

function faultOfName(name: string): string | undefined {
  if (name.length > MAX_CLUSTER_NAME) return `Use up to ${MAX_CLUSTER_NAME} characters.`;
  if (NAME_PATTERN.test(name)) return undefined;
  return 'Use lower-case letters, digits and "-", and begin and end with a letter or digit.';
}

function faultOfCount(text: string): string | undefined {
  return /^\d+$/.test(text.trim()) && Number(text) <= MAX_NODES
    ? undefined
    : `Give a number from 0 to ${MAX_NODES}.`;
}
