import type { ComputeContract } from '../../src/kinds/compute-contract.ts';
import type { Chain } from '../../src/kinds/console.ts';
import { NSID } from '../../src/market/nsid.ts';
import { useLoad } from '../data/action.ts';
import { call } from '../data/api.ts';
import { Badge } from '../ui/badge.tsx';
import { Icon } from '../ui/icon.tsx';
import { Output } from '../ui/output.tsx';
import { Card } from '../ui/page.tsx';
import { ErrorState, Loading, Notice, sentence } from '../ui/states.tsx';

const TITLES = new Map<string, string>([
  [NSID.vm, 'Machine wanted'],
  [NSID.policy, 'Policy'],
  [NSID.rfp, 'Request'],
  [NSID.freeTerms, 'Terms'],
  [NSID.x402Terms, 'Terms'],
  [NSID.wifConfig, 'Identity settings'],
  [NSID.bid, 'Bid'],
  [NSID.accept, 'Acceptance'],
  [NSID.receipt, 'Receipt'],
  [NSID.onNetwork, 'On the network'],
  [NSID.hostKeys, 'Host keys'],
  [NSID.sandbox, 'Result'],
  [NSID.delete, 'Release request'],
  [NSID.terminated, 'Termination'],
]);

/** An event is named for the record that it carries. */
function titleOf({ uri, value }: { uri: string; value?: unknown }): string {
  const [, , , collection = uri] = uri.split('/');
  if (collection !== NSID.event) return TITLES.get(collection) ?? collection;
  const carried = (value as { payload?: { uri?: unknown } } | undefined)?.payload?.uri;
  return typeof carried === 'string' ? `Event: ${titleOf({ uri: carried })}` : 'Event';
}

export function RecordChain({ contract }: { contract: ComputeContract }) {
  const { metadata, status } = contract;
  const { rfp, receipt, requesterDid, winner } = status.contract ?? {};
  // A check reads every record again, so it is made when a phase is reached, not at each step.
  const {
    value: chain,
    error,
    reload,
  } = useLoad(
    async (signal) =>
      rfp && {
        ...(await call('GET /contracts/:name/chain', { name: metadata.name, signal })),
        dealt: receipt !== undefined,
      },
    `${status.phase} ${rfp?.cid} ${receipt?.cid}`,
  );
  const roleOf = (did: string) => (did === requesterDid ? 'you' : did === winner?.did ? 'the bidder' : did);
  // Without a receipt there was no deal, and the steps that are missing are no fault.
  const broken = chain && (chain.dealt ? !chain.ok : chain.records.some(({ ok }) => !ok));
  const verdict = broken ? (
    <Badge tone="bad">Does not verify</Badge>
  ) : chain?.ok ? (
    <Badge tone="good">All {chain.records.length} verify</Badge>
  ) : (
    chain && <Badge>{status.finishedAt ? 'No deal was made' : 'Not complete yet'}</Badge>
  );
  return (
    <Card title="Signed records" actions={verdict} flush>
      {!rfp ? (
        <p class="card-body muted">Nothing has been published.</p>
      ) : error ? (
        <div class="card-body">
          <ErrorState error={error} onRetry={reload} />
        </div>
      ) : !chain ? (
        <Loading />
      ) : (
        <>
          {broken && chain.problems.length > 0 && (
            <div class="card-body">
              <Notice tone="bad" title={sentence(chain.problems.join(', and '))} />
            </div>
          )}
          <ol class="entries chain">
            {chain.records.map((record) => (
              <SignedRecord key={record.uri} record={record} roleOf={roleOf} />
            ))}
          </ol>
        </>
      )}
    </Card>
  );
}

function SignedRecord({
  record,
  roleOf,
}: {
  record: Chain['records'][number];
  roleOf: (did: string) => string;
}) {
  const { uri, cid, value, ok, checked, problem } = record;
  const [, , author = ''] = uri.split('/');
  return (
    <li class={ok ? 'tone-good' : 'tone-bad'}>
      <details>
        <summary>
          <Icon name={ok ? 'shield' : 'alert'} />
          <span class="wrap">
            {titleOf(record)} <span class="muted">· {roleOf(author)}</span>
          </span>
          <span class={ok ? 'muted small truncate' : 'small wrap field-error'}>
            {ok
              ? `${checked.includes('signature') ? 'Signed, ' : ''}${checked.length} ${checked.length === 1 ? 'check' : 'checks'}`
              : sentence(problem ?? 'does not verify')}
          </span>
          <Icon name="right" />
        </summary>
        <div class="stack tight small">
          <p class="wrap">Checked: {checked.join(', ') || 'nothing'}</p>
          <p class="mono muted wrap">
            {uri}
            <br />
            {cid}
          </p>
          <Output text={JSON.stringify(value, undefined, 2)} />
        </div>
      </details>
    </li>
  );
}
