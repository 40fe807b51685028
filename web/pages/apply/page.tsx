import { useEffect, useRef, useState } from 'preact/hooks';
import { useAction } from '../../data/action.ts';
import { call } from '../../data/api.ts';
import { useSession } from '../../data/session.ts';
import type { Tone } from '../../ui/badge.tsx';
import { Button } from '../../ui/button.tsx';
import { Card, PageHeader } from '../../ui/page.tsx';
import { ErrorState } from '../../ui/states.tsx';
import { Editor, selectLine } from './editor.tsx';
import { readManifests } from './files.ts';
import { type Outcome, OutcomeCard } from './outcome.tsx';

const EXAMPLE = `apiVersion: socialweb.computer/v1alpha1
kind: Infra
metadata:
  name: shop
spec:
  description: A web server, and a spare
  contracts:
    - name: web
      state: Requested
      restartPolicy: OnFailure
      mem: 512M
      userData: |
        #!/bin/sh
        echo web > /root/role
    - name: spare
      state: Staged # not rented yet
`;

/** By workspace, so that a look at another page loses nothing. */
const drafts = new Map<string, string>();

export function ApplyPage() {
  const { workspace } = useSession();
  const [text, setText] = useState(drafts.get(workspace) ?? '');
  const [outcome, setOutcome] = useState<Outcome>();
  const [doing, setDoing] = useState<'check' | 'apply' | 'open'>();
  const [dragging, setDragging] = useState(false);
  const area = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const aside = useRef<HTMLDivElement>(null);
  const empty = text.trim() === '';

  const action = useAction(async (what: NonNullable<typeof doing>, files: File[] = []) => {
    setDoing(what);
    setOutcome(undefined);
    if (what === 'open') return setText(await readManifests(files));
    const dryRun = what === 'check';
    setOutcome({ ...(await call('POST /apply', { body: { yaml: text, dryRun } })), text, dryRun });
  });
  const open = (files?: FileList | null) => files?.length && action.run('open', [...files]);

  useEffect(() => void drafts.set(workspace, text), [workspace, text]);
  useEffect(() => {
    // On a phone it is below the editor.
    if (outcome ?? action.error) aside.current?.scrollIntoView({ block: 'nearest' });
  }, [outcome, action.error]);

  return (
    <>
      <PageHeader
        title="Apply YAML"
        description="Create or change Infra, machines and clusters from a manifest."
      />
      <div class="apply">
        <div
          class={dragging ? 'dropping' : undefined}
          onDragOver={(event) => {
            if (!event.dataTransfer?.types.includes('Files')) return;
            event.preventDefault();
            setDragging(true);
          }}
          onDragLeave={() => setDragging(false)}
          onDrop={(event) => {
            setDragging(false);
            if (open(event.dataTransfer?.files)) event.preventDefault();
          }}
        >
          <Card flush>
            <div class="row editor-bar">
              <Button variant="quiet" icon="file" onClick={() => picker.current?.click()}>
                Open a file
              </Button>
              {empty && (
                <Button
                  variant="quiet"
                  icon="plus"
                  onClick={() => {
                    setText(EXAMPLE);
                    area.current?.focus();
                  }}
                >
                  Use an example
                </Button>
              )}
              <input
                ref={picker}
                type="file"
                accept=".yaml,.yml,.json"
                multiple
                hidden
                onChange={({ currentTarget }) => {
                  void open(currentTarget.files);
                  currentTarget.value = '';
                }}
              />
            </div>
            <Editor
              area={area}
              text={text}
              marks={marksOf(text, outcome)}
              onInput={setText}
              onSubmit={() => empty || action.run('apply')}
            />
            <div class="row editor-bar editor-actions">
              <span class="muted small wide-only">
                <kbd>Ctrl</kbd> <kbd>Enter</kbd> applies
              </span>
              <Button
                disabled={empty}
                busy={action.busy && doing === 'check'}
                onClick={() => action.run('check')}
              >
                Dry run
              </Button>
              <Button
                variant="primary"
                disabled={empty}
                busy={action.busy && doing === 'apply'}
                onClick={() => action.run('apply')}
              >
                Apply
              </Button>
            </div>
          </Card>
        </div>
        <div class="stack">
          <div ref={aside} aria-live="polite">
            {action.error !== undefined && <ErrorState error={action.error} />}
            {outcome && (
              <OutcomeCard
                outcome={outcome}
                edited={outcome.text !== text}
                onLine={(line) => area.current && selectLine(area.current, line)}
              />
            )}
          </div>
          <Help />
        </div>
      </div>
    </>
  );
}

/** A line keeps its mark until it is edited or moves. */
function marksOf(text: string, outcome?: Outcome): Map<number, Tone> {
  const marks = new Map<number, Tone>();
  if (!outcome) return marks;
  const [now, then] = [text.split('\n'), outcome.text.split('\n')];
  for (const { line } of outcome.warnings) if (line) marks.set(line, 'warn');
  for (const { line } of outcome.faults) if (line) marks.set(line, 'bad');
  return new Map([...marks].filter(([line]) => now[line - 1] === then[line - 1]));
}

function Help() {
  return (
    <dl class="apply-help">
      <dt>What can be applied</dt>
      <dd>
        <code>Infra</code>, <code>EphemeralInfra</code>, <code>ComputeContract</code> and <code>Cluster</code>
        , with <code>---</code> between them. Pods and Deployments go to a cluster, with kubectl.
      </dd>
      <dt>A dry run stores nothing</dt>
      <dd>It finds faults, and says what would change.</dd>
      <dt>User data is public</dt>
      <dd>Each request for a machine is a record in your repo. Put no secret in it.</dd>
    </dl>
  );
}
