import type { Applied, Remark } from '../../../src/kinds/console.ts';
import { Link } from '../../router.tsx';
import { Badge, type Tone } from '../../ui/badge.tsx';
import { Button } from '../../ui/button.tsx';
import { Card } from '../../ui/page.tsx';
import { sentence } from '../../ui/states.tsx';
import { pathOf } from '../infra/infra.ts';
import { count } from '../words.ts';

export interface Outcome extends Applied {
  /** What was sent. */
  text: string;
  dryRun: boolean;
}

const CHANGES = {
  created: ['Created', 'Would be created'],
  configured: ['Changed', 'Would be changed'],
  unchanged: ['Unchanged', 'Unchanged'],
};

interface OutcomeProps {
  outcome: Outcome;
  edited: boolean;
  onLine: (line: number) => void;
}

export function OutcomeCard({
  outcome: { results, faults, warnings, dryRun },
  edited,
  onLine,
}: OutcomeProps) {
  const title = faults.length > 0 ? count(faults.length, 'fault') : dryRun ? 'No faults' : 'Applied';
  const stored = !dryRun && results.length > 0;
  const notes = [!stored && 'Nothing was changed.', edited && 'The text has been edited since.'];
  return (
    <Card title={title} description={notes.filter(Boolean).join(' ')} flush>
      <ul class="outcome">
        {faults
          .toSorted((a, b) => (a.line ?? 0) - (b.line ?? 0))
          .map((fault, index) => (
            <RemarkItem key={index} remark={fault} tone="bad" onLine={onLine} />
          ))}
        {results.map(({ kind, name, change }) => (
          <li key={`${kind}/${name}`}>
            <div>
              {stored ? (
                <Link class="row-name" href={pageOf(kind, name)}>
                  {name}
                </Link>
              ) : (
                <span class="row-name">{name}</span>
              )}
              <p class="muted small">{kind}</p>
            </div>
            <Badge tone={stored && change !== 'unchanged' ? 'good' : 'neutral'}>
              {CHANGES[change][Number(dryRun)]}
            </Badge>
          </li>
        ))}
        {warnings.map((warning, index) => (
          <RemarkItem key={`warning ${index}`} remark={warning} tone="warn" onLine={onLine} />
        ))}
      </ul>
    </Card>
  );
}

function RemarkItem({ remark, tone, onLine }: { remark: Remark; tone: Tone } & Pick<OutcomeProps, 'onLine'>) {
  const { line, field, message, hint } = remark;
  return (
    <li class={`remark tone-${tone}`}>
      <div>
        <p class="small">
          <strong>{tone === 'bad' ? 'Fault' : 'Warning'}</strong> {field && <code>{field}</code>}
        </p>
        <p>{sentence(message)}</p>
        {hint && <p class="muted">{hint}</p>}
      </div>
      {line !== undefined && <Button onClick={() => onLine(line)}>Line {line}</Button>}
    </li>
  );
}

function pageOf(kind: string, name: string): string {
  if (kind === 'Cluster') return `/clusters/${name}`;
  return kind === 'ComputeContract' ? `/machines/${name}` : pathOf(kind, name);
}
