import type { ComponentChildren } from 'preact';
import { messageOf, TenderError } from '../../src/host/errors.ts';
import type { Tone } from './badge.tsx';
import { Button } from './button.tsx';
import { Icon, type IconName } from './icon.tsx';

interface EmptyStateProps {
  icon: IconName;
  title: string;
  /** What would be here. */
  children?: ComponentChildren;
  /** How to get the first one: a button, a command, or both. */
  actions?: ComponentChildren;
}

export function EmptyState({ icon, title, children, actions }: EmptyStateProps) {
  return (
    <div class="empty">
      <span class="empty-icon">
        <Icon name={icon} />
      </span>
      <h2 class="wrap">{title}</h2>
      {children && <p class="muted wrap">{children}</p>}
      {actions && <div class="empty-actions">{actions}</div>}
    </div>
  );
}

interface NoticeProps {
  tone?: Tone;
  title: string;
  children?: ComponentChildren;
  actions?: ComponentChildren;
}

export function Notice({ tone = 'neutral', title, children, actions }: NoticeProps) {
  const icon = tone === 'good' ? 'check' : tone === 'bad' || tone === 'warn' ? 'alert' : 'info';
  return (
    <div class={`notice tone-${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      {tone === 'busy' ? <span class="spinner" /> : <Icon name={icon} />}
      <div class="wrap">
        <strong>{title}</strong>
        {children && <div>{children}</div>}
      </div>
      {actions}
    </div>
  );
}

/** The daemon's messages start in lower case, to follow "tender:". A first word that may be a name is left alone. */
export function sentence(message: string): string {
  return message.replace(/^[a-z]+(?=[ ,])/, (word) => word.charAt(0).toUpperCase() + word.slice(1));
}

/** The cause of a failure, and the next step if the error has one. */
export function ErrorState({ error, onRetry }: { error: unknown; onRetry?: () => void }) {
  return (
    <Notice
      tone="bad"
      title={sentence(messageOf(error))}
      actions={onRetry && <Button onClick={onRetry}>Try again</Button>}
    >
      {error instanceof TenderError && error.next}
    </Notice>
  );
}

export function Loading() {
  return (
    <output class="loading muted">
      <span class="spinner" />
      Loading…
    </output>
  );
}
