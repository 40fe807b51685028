import type { ComponentChildren } from 'preact';
import { useEffect } from 'preact/hooks';
import { Link } from '../router.tsx';
import { Icon } from './icon.tsx';

interface PageHeaderProps {
  title: string;
  description?: ComponentChildren;
  /** The list that this page is an item of. */
  parent?: { href: string; label: string };
  badge?: ComponentChildren;
  actions?: ComponentChildren;
}

/** Also names the browser's tab. */
export function PageHeader({ title, description, parent, badge, actions }: PageHeaderProps) {
  useEffect(() => {
    document.title = `${title} · Tender`;
  }, [title]);
  return (
    <header class="page-header">
      <div>
        {parent && (
          <Link href={parent.href} class="parent">
            <Icon name="left" />
            {parent.label}
          </Link>
        )}
        <div class="row">
          <h1 class="wrap">{title}</h1>
          {badge}
        </div>
        {description && <p class="muted wrap">{description}</p>}
      </div>
      {actions && <div class="row">{actions}</div>}
    </header>
  );
}

interface CardProps {
  title?: string;
  description?: ComponentChildren;
  actions?: ComponentChildren;
  /** No padding, for a table or a list that runs from edge to edge. */
  flush?: boolean;
  children: ComponentChildren;
}

export function Card({ title, description, actions, flush, children }: CardProps) {
  return (
    <section class="card" aria-label={title}>
      {title && (
        <header>
          <div>
            <h2>{title}</h2>
            {description && <p class="muted small">{description}</p>}
          </div>
          {actions && <div class="row">{actions}</div>}
        </header>
      )}
      {flush ? children : <div class="card-body stack">{children}</div>}
    </section>
  );
}

/** Labelled values. Those that are undefined are left out. */
export function Facts({ facts }: { facts: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts">
      {Object.entries(facts)
        .filter(([, value]) => value !== undefined)
        .map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}
