import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { commandIn } from '../../src/cli/advice.ts';
import type { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { hasFailed, isFinished } from '../../src/kinds/contract-phase.ts';
import { useObjects } from '../data/live.ts';
import { useSession } from '../data/session.ts';
import { navigate, useLocation } from '../router.tsx';
import { Button } from '../ui/button.tsx';
import { Command } from '../ui/copy.tsx';
import { Icon } from '../ui/icon.tsx';
import { Card, PageHeader } from '../ui/page.tsx';
import { EmptyState, Loading } from '../ui/states.tsx';
import { RentDialog } from './rent.tsx';
import { MachinesTable } from './table.tsx';
import { phaseOf } from './words.ts';

const FILTERS: { label: string; show?: string; fits: (contract: ComputeContract) => boolean }[] = [
  { label: 'All', fits: () => true },
  { label: 'Active', show: 'active', fits: (contract) => !isFinished(contract) },
  { label: 'Released', show: 'released', fits: (contract) => isFinished(contract) && !hasFailed(contract) },
  { label: 'Failed', show: 'failed', fits: hasFailed },
];

/** Those that have every word, the active ones first. */
function search(contracts: ComputeContract[], query: string): ComputeContract[] {
  const words = query.toLowerCase().split(/\s+/);
  const found = contracts.filter((contract) => {
    const { metadata, status } = contract;
    const parts = [
      metadata.name,
      phaseOf(contract),
      status.reason,
      status.message,
      status.contract?.winner?.did,
    ];
    const text = parts.join(' ').toLowerCase();
    return words.every((word) => text.includes(word));
  });
  return found.sort((a, b) => Number(isFinished(a)) - Number(isFinished(b)));
}

export function MachinesPage() {
  const contracts = useObjects('computecontracts');
  const [renting, setRenting] = useState(false);
  const rent = (
    <Button variant="primary" icon="plus" onClick={() => setRenting(true)}>
      Rent a machine
    </Button>
  );
  return (
    <>
      <PageHeader
        title="Machines"
        description="What you rent now, and what you rented lately."
        actions={contracts?.length !== 0 && rent}
      />
      {!contracts ? (
        <Loading />
      ) : contracts.length > 0 ? (
        <Listing contracts={contracts} />
      ) : (
        <Card flush>
          <EmptyState
            icon="machine"
            title="No machines yet"
            actions={
              <>
                {rent}
                <OtherWay />
              </>
            }
          >
            Tender publishes your request, takes a bid and boots a machine. It is yours until you release it
            or its time runs out.
          </EmptyState>
        </Card>
      )}
      {renting && <RentDialog onClose={() => setRenting(false)} />}
    </>
  );
}

function OtherWay() {
  const { mode, ssh, workspace } = useSession();
  const command =
    mode === 'local'
      ? commandIn(workspace, 'run --hold --name dev')
      : ssh && `ssh ${ssh.user}@${ssh.host} -p ${ssh.port}`;
  if (!command) return null;
  return (
    <>
      <span class="muted small">
        {mode === 'local' ? 'or from a shell' : 'or from a shell, once you have added a key'}
      </span>
      <Command text={command} />
    </>
  );
}

/** The filter and the search are in the address, so that Back returns to them. */
function useListingState() {
  const { pathname, searchParams } = useLocation();
  const [state, setState] = useState({
    show: searchParams.get('show') ?? '',
    q: searchParams.get('q') ?? '',
  });
  useLayoutEffect(() => {
    const query = new URLSearchParams(Object.entries(state).filter(([, value]) => value));
    // Browsers limit how often the address may change.
    const timer = setTimeout(
      () => navigate(`${pathname}${query.size ? `?${query}` : ''}`, { replace: true }),
      100,
    );
    return () => clearTimeout(timer);
  }, [state, pathname]);
  return [state, setState] as const;
}

function Listing({ contracts }: { contracts: ComputeContract[] }) {
  const [{ show, q }, setState] = useListingState();
  const found = search(contracts, q);
  const groups = FILTERS.map((filter) => ({ ...filter, rows: found.filter(filter.fits) }));
  const chosen = groups.find((group) => group.show === show) ?? groups[0];
  return (
    <>
      <div class="toolbar">
        <fieldset class="segments" aria-label="Filter by status">
          {groups.map((group) => (
            <button
              key={group.label}
              aria-pressed={group === chosen}
              onClick={() => setState({ q, show: group.show ?? '' })}
            >
              {group.label} <span class="muted">{group.rows.length.toLocaleString('en')}</span>
            </button>
          ))}
        </fieldset>
        <SearchBox value={q} onInput={(text) => setState({ show, q: text })} />
      </div>
      <Card flush>
        {chosen?.rows.length ? (
          <MachinesTable key={`${show} ${q}`} contracts={chosen.rows} />
        ) : (
          <EmptyState
            icon="search"
            title={q ? `No machine matches “${q}”` : `No ${show} machines`}
            actions={<Button onClick={() => setState({ show: '', q: '' })}>Show all</Button>}
          >
            {q && 'The search looks at names, statuses, reasons and bidders.'}
          </EmptyState>
        )}
      </Card>
    </>
  );
}

function SearchBox({ value, onInput }: { value: string; onInput: (value: string) => void }) {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    function onKey(event: KeyboardEvent) {
      if (
        event.key !== '/' ||
        event.ctrlKey ||
        event.metaKey ||
        document.activeElement?.closest('input, dialog')
      )
        return;
      event.preventDefault();
      input.current?.focus();
    }
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
  return (
    <div class="search">
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        class="input"
        aria-label="Search machines"
        aria-keyshortcuts="/"
        placeholder="Search"
        spellcheck={false}
        autocapitalize="off"
        value={value}
        onInput={({ currentTarget }) => onInput(currentTarget.value)}
      />
      {!value && (
        <kbd class="wide-only" aria-hidden="true">
          /
        </kbd>
      )}
    </div>
  );
}
