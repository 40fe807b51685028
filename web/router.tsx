import type { ComponentChildren } from 'preact';
import { useValue, Value } from './data/value.ts';

const here = new Value(new URL(location.href));
addEventListener('popstate', () => here.set(new URL(location.href)));

export function navigate(to: string, { replace = false } = {}): void {
  history[replace ? 'replaceState' : 'pushState'](null, '', to);
  here.set(new URL(location.href));
}

export function useLocation(): URL {
  return useValue(here);
}

/** The values of the pattern's `:name` parts, if the path fits it. */
export function match(pattern: string, path: string): Record<string, string> | undefined {
  const found = new RegExp(`^${pattern.replaceAll(/:(\w+)/g, '(?<$1>[\\w.-]+)')}/?$`).exec(path);
  return found ? { ...found.groups } : undefined;
}

interface LinkProps {
  href: string;
  class?: string;
  'aria-current'?: 'page';
  'aria-label'?: string;
  children: ComponentChildren;
}

/** A link to another page of the console. */
export function Link({ children, ...props }: LinkProps) {
  function follow(event: MouseEvent) {
    if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigate(props.href);
  }
  return (
    <a {...props} href={props.href} onClick={follow}>
      {children}
    </a>
  );
}
