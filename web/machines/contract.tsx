import { useState } from 'preact/hooks';
import { commandIn } from '../../src/cli/advice.ts';
import type { ComputeContract, Progress } from '../../src/kinds/compute-contract.ts';
import { isFinished, isOver } from '../../src/kinds/contract-phase.ts';
import { endOf } from '../../src/kinds/lease-terms.ts';
import { describeEnding } from '../../src/kinds/sandbox.ts';
import { useObjects } from '../data/live.ts';
import { useSession } from '../data/session.ts';
import { pathOf } from '../pages/infra/infra.ts';
import { Link } from '../router.tsx';
import { StatusBadge } from '../ui/badge.tsx';
import { Button, LinkButton } from '../ui/button.tsx';
import { Command } from '../ui/copy.tsx';
import { Output } from '../ui/output.tsx';
import { Card, Facts, PageHeader } from '../ui/page.tsx';
import { EmptyState, Loading, Notice, sentence } from '../ui/states.tsx';
import { RelativeTime } from '../ui/time.tsx';
import { MachineAddresses } from './addresses.tsx';
import { Bids } from './bids.tsx';
import { RecordChain } from './chain.tsx';
import { ExtendButton, LeaseNotice } from './extend.tsx';
import { ReleaseButton } from './release.tsx';
import { RentDialog } from './rent.tsx';
import { TerminalPanel } from './terminal.tsx';
import { Timeline } from './timeline.tsx';
import { Why } from './why.tsx';
import { phaseOf, shownPhaseOf, sizeText } from './words.ts';

const PARENT = { href: '/machines', label: 'Machines' };

export function ContractPage({ name }: { name: string }) {
  const contracts = useObjects('computecontracts');
  if (!contracts) return <Loading />;
  const contract = contracts.find(({ metadata }) => metadata.name === name);
  if (contract) return <Contract key={contract.metadata.uid} contract={contract} />;
  return (
    <>
      <PageHeader title={name} parent={PARENT} />
      <Card flush>
        <EmptyState
          icon="machine"
          title="There is no such machine"
          actions={<LinkButton href="/machines">See your machines</LinkButton>}
        >
          It may have been deleted. A rental that has ended is usually kept for eight days.
        </EmptyState>
      </Card>
    </>
  );
}

function Contract({ contract }: { contract: ComputeContract }) {
  const { metadata, spec, status } = contract;
  const [terminal, setTerminal] = useState(false);
  const [renting, setRenting] = useState(false);
  const phase = phaseOf(contract);
  const usable = phase === 'Held' && spec.computeKind === 'vm';
  const actions = (
    <>
      {usable && status.lease && <ExtendButton contract={contract} />}
      {!isOver(contract) && (phase !== 'Releasing' || status.dark) && <ReleaseButton contract={contract} />}
      {(usable || terminal) && (
        <Button
          variant={terminal ? 'secondary' : 'primary'}
          icon="terminal"
          onClick={() => setTerminal(!terminal)}
        >
          {terminal ? 'Close the terminal' : 'Open a terminal'}
        </Button>
      )}
      {isFinished(contract) && spec.computeKind === 'vm' && (
        <Button icon="plus" onClick={() => setRenting(true)}>
          Rent another
        </Button>
      )}
    </>
  );
  return (
    <>
      <PageHeader
        title={metadata.name}
        parent={PARENT}
        badge={<StatusBadge phase={shownPhaseOf(contract)} />}
        actions={actions}
      />
      {(status.phase !== 'Held' || status.dark) && (
        <Notice
          tone={phase === 'Failed' || status.dark ? 'bad' : isFinished(contract) ? 'neutral' : 'busy'}
          title={sentence(status.message ?? 'waiting to start')}
        >
          {status.next}
        </Notice>
      )}
      {phase === 'Held' && <LeaseNotice contract={contract} />}
      {terminal && <TerminalPanel contract={contract} usable={usable} />}
      {status.contract?.sandbox && <SandboxOutput result={status.contract.sandbox} />}
      <div class="contract">
        <div class="stack">
          <Details contract={contract} usable={usable} />
          {usable && <MachineAddresses contract={contract} />}
        </div>
        <div class="stack history">
          <Timeline contract={contract} />
          <Bids contract={contract} />
          <RecordChain contract={contract} />
        </div>
        <Why plural="computecontracts" name={metadata.name} version={metadata.resourceVersion} />
      </div>
      {renting && <RentDialog like={spec} onClose={() => setRenting(false)} />}
    </>
  );
}

function Details({
  contract: { metadata, spec, status },
  usable,
}: {
  contract: ComputeContract;
  usable: boolean;
}) {
  const { mode } = useSession();
  const [owner] = metadata.ownerReferences ?? [];
  const { finishedAt } = status;
  const end = endOf(status);
  return (
    <Card title="Details">
      <Facts
        facts={{
          CPUs: spec.cpus,
          Memory: sizeText(spec.mem),
          Disk: spec.computeKind === 'vm' ? sizeText(spec.disk) : undefined,
          Kind: spec.computeKind === 'deno' ? 'Sandbox' : spec.isolation || spec.flavor ? 'VM' : 'Machine',
          Created: <RelativeTime time={metadata.creationTimestamp} />,
          Expires: end && <RelativeTime time={end} />,
          Ended: finishedAt && <RelativeTime time={finishedAt} />,
          'Belongs to':
            owner &&
            (owner.kind.endsWith('Infra') ? (
              <Link href={pathOf(owner.kind, owner.name)}>{owner.name}</Link>
            ) : (
              `${owner.kind} ${owner.name}`
            )),
        }}
      />
      {usable && mode === 'local' && <Command text={commandIn(metadata.namespace, `ssh ${metadata.name}`)} />}
    </Card>
  );
}

function SandboxOutput({ result }: { result: NonNullable<Progress['sandbox']> }) {
  return (
    <Card title="Output" description={sentence(describeEnding(result))}>
      {(['stdout', 'stderr'] as const).map((stream) => (
        <figure key={stream} class="stack tight">
          <figcaption class="muted small">{result[stream] ? stream : `Nothing on ${stream}`}</figcaption>
          {result[stream] && <Output text={result[stream]} />}
        </figure>
      ))}
    </Card>
  );
}
