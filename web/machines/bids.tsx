import type { BidderAnswer, ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Badge, type Tone } from '../ui/badge.tsx';
import { Card } from '../ui/page.tsx';
import { sentence } from '../ui/states.tsx';
import { spanText } from './words.ts';

const VERDICTS: Record<BidderAnswer['verdict'], { label: string; tone: Tone }> = {
  chosen: { label: 'Chosen', tone: 'good' },
  considered: { label: 'Considered', tone: 'busy' },
  notChosen: { label: 'Not chosen', tone: 'neutral' },
  denied: { label: 'Denied', tone: 'neutral' },
  policyRejected: { label: 'Not trusted', tone: 'warn' },
  declined: { label: 'Declined', tone: 'warn' },
  refused: { label: 'Refused', tone: 'bad' },
  offline: { label: 'Offline', tone: 'neutral' },
};

export function Bids({ contract: { status } }: { contract: ComputeContract }) {
  const isChosen = ({ verdict }: BidderAnswer) => Number(verdict === 'chosen');
  const bids = (status.bids ?? []).toSorted((a, b) => isChosen(b) - isChosen(a));
  const asked = status.contract?.timestamps.requested;
  return (
    <Card title="Bids" flush>
      {bids.length === 0 ? (
        <p class="card-body muted">
          {status.finishedAt ? 'No bidder answered.' : 'No bidder has answered yet.'}
        </p>
      ) : (
        <ul class="entries">
          {bids.map(({ did, verdict, cost, arrivedAt, message, next }) => (
            <li key={did} class="spread">
              <div class="wrap">
                <span class="mono">{did}</span>
                <p class="muted small">
                  {[
                    message && sentence(message),
                    cost !== undefined && (cost === 0 ? 'Free' : `Costs ${cost}`),
                    asked &&
                      arrivedAt &&
                      `answered in ${spanText(Date.parse(arrivedAt) - Date.parse(asked))}`,
                  ]
                    .filter(Boolean)
                    .join(' · ')}
                </p>
                {next && !status.contract?.winner && next !== status.next && <p class="small">{next}</p>}
              </div>
              <Badge tone={VERDICTS[verdict].tone}>{VERDICTS[verdict].label}</Badge>
            </li>
          ))}
        </ul>
      )}
    </Card>
  );
}
