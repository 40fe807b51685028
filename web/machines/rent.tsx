import { useState } from 'preact/hooks';
import type { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { NAME_PATTERN } from '../../src/kinds/names.ts';
import { DEFAULT_SIZE, parseDuration, parseSize } from '../../src/kinds/quantity.ts';
import { call } from '../data/api.ts';
import { remember } from '../data/live.ts';
import { navigate } from '../router.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { Field } from '../ui/field.tsx';

type Form = Record<'name' | 'cpus' | 'mem' | 'disk' | 'ttl' | 'isolation', string>;
type Size = Pick<ComputeContract['spec'], 'cpus' | 'mem' | 'disk' | 'isolation'>;

function formFor({ cpus, mem, disk, isolation }: Size): Form {
  return { name: '', cpus: `${cpus}`, mem: `${mem}`, disk: `${disk}`, ttl: '', isolation: isolation ?? '' };
}

/** Only what is wrong with the spelling. The daemon judges the amounts. */
function faultsOf({ name, cpus, mem, disk, ttl }: Form): Partial<Form> {
  const unless = (fine: unknown, fault: string) => (fine ? undefined : fault);
  return {
    name: unless(
      !name || NAME_PATTERN.test(name),
      'Use lower-case letters, digits, “-” and “.”, with a letter or digit at each end.',
    ),
    cpus: unless(/^[1-9]\d*$/.test(cpus), 'Give a whole number from 1.'),
    mem: unless(parseSize(mem), 'Give a size such as 512M or 2G.'),
    disk: unless(parseSize(disk), 'Give a size such as 10G.'),
    ttl: unless(!ttl || parseDuration(ttl), 'Give a time such as 30m, 2h or 1d.'),
  };
}

export function RentDialog({ like = DEFAULT_SIZE, onClose }: { like?: Size; onClose: () => void }) {
  const [typed, setTyped] = useState(formFor(like));
  const [tried, setTried] = useState(false);
  const form = Object.fromEntries(Object.entries(typed).map(([key, text]) => [key, text.trim()])) as Form;
  const faults = faultsOf(form);
  const field = (key: keyof Form) => ({
    value: typed[key],
    error: tried ? faults[key] : undefined,
    onInput: (value: string) => setTyped((before) => ({ ...before, [key]: value })),
  });

  async function rent() {
    setTried(true);
    if (Object.values(faults).some(Boolean)) return false;
    const spec = {
      cpus: Number(form.cpus),
      mem: form.mem,
      disk: form.disk,
      ttlSeconds: parseDuration(form.ttl),
      isolation: form.isolation === 'vm' ? ('vm' as const) : undefined,
    };
    const contract = await call('POST /contracts', { body: { name: form.name || undefined, spec } });
    remember('computecontracts', contract);
    navigate(`/machines/${contract.metadata.name}`);
  }

  return (
    <Dialog title="Rent a machine" action="Rent" onSubmit={rent} onClose={onClose}>
      <Field
        label="Name"
        placeholder="A random one"
        hint="The name and the size go in the request, which is public."
        {...field('name')}
      />
      <div class="columns sizes">
        <Field label="CPUs" inputMode="numeric" {...field('cpus')} />
        <Field label="Memory" {...field('mem')} />
        <Field label="Disk" {...field('disk')} />
      </div>
      <Field
        label="Lifetime"
        placeholder="Up to a day"
        hint="Such as 30m or 2h. The machine ends after this."
        {...field('ttl')}
      />
      <Field
        label="Isolation"
        options={{ '': 'Whatever the bidder offers', vm: 'A VM, with a kernel of its own' }}
        {...field('isolation')}
      />
    </Dialog>
  );
}
