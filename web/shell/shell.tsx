import type { ComponentChildren } from 'preact';
import { useEffect, useErrorBoundary, useRef, useState } from 'preact/hooks';
import { useSession } from '../data/session.ts';
import { Link, match, useLocation } from '../router.tsx';
import { type Route, ROUTES } from '../routes.tsx';
import { LinkButton } from '../ui/button.tsx';
import { Icon } from '../ui/icon.tsx';
import { Logo } from '../ui/logo.tsx';
import { PageHeader } from '../ui/page.tsx';
import { EmptyState, ErrorState } from '../ui/states.tsx';
import { Toasts } from '../ui/toast.tsx';
import { Connection } from './connection.tsx';
import { ThemeButton } from './theme.tsx';

export function Shell() {
  const session = useSession();
  const { pathname } = useLocation();
  const routes = ROUTES.filter(({ offered }) => offered?.(session) ?? true);
  const path = pathname === '/' ? (routes[0]?.path ?? pathname) : pathname;

  const main = useRef<HTMLElement>(null);
  const shown = useRef(path);
  useEffect(() => {
    if (shown.current === path) return;
    shown.current = path;
    scrollTo(0, 0);
    // As after a real page load, unless the page has put the focus somewhere itself.
    if (!main.current?.contains(document.activeElement)) main.current?.focus({ preventScroll: true });
  }, [path]);

  return (
    <div class="shell">
      <button class="button secondary skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <Sidebar routes={routes} path={path} />
      <main ref={main} tabIndex={-1} class="page stack">
        <Connection />
        <Boundary key={path}>{pageAt(path, routes)}</Boundary>
      </main>
      <Toasts />
    </div>
  );
}

function pageAt(path: string, routes: Route[]): ComponentChildren {
  for (const route of routes) {
    const params = match(route.path, path);
    if (params) return route.page({ name: params.name ?? '' });
  }
  return (
    <>
      <PageHeader title="Not found" />
      <EmptyState
        icon="search"
        title="There is no such page"
        actions={<LinkButton href="/">Go to your machines</LinkButton>}
      >
        Nothing is at {path}.
      </EmptyState>
    </>
  );
}

/** A page that fails to draw leaves the navigation working. */
function Boundary({ children }: { children: ComponentChildren }) {
  const [error] = useErrorBoundary((cause: unknown) => console.error(cause));
  return error ? <ErrorState error={error} onRetry={() => location.reload()} /> : <>{children}</>;
}

function Sidebar({ routes, path }: { routes: Route[]; path: string }) {
  const { mode, handle, did, workspace, version } = useSession();
  const [openAt, setOpenAt] = useState<string>();
  const open = openAt === path;
  if (openAt && !open) setOpenAt(undefined);
  return (
    <header class={open ? 'sidebar open' : 'sidebar'}>
      <Link href="/" class="brand">
        <Logo />
        Tender
      </Link>
      <button
        class="button quiet square menu"
        aria-label="Menu"
        aria-expanded={open}
        onClick={() => setOpenAt(open ? undefined : path)}
      >
        <Icon name={open ? 'close' : 'menu'} />
      </button>
      <nav aria-label="Main">
        {routes.map(
          ({ nav, path: href }) =>
            nav && (
              <Link
                key={href}
                href={href}
                aria-current={`${path}/`.startsWith(`${href}/`) ? 'page' : undefined}
              >
                <Icon name={nav.icon} />
                {nav.label}
              </Link>
            ),
        )}
      </nav>
      <div class="whoami">
        <div>
          <strong class="truncate" title={did}>
            {mode === 'local' ? 'This computer' : (handle ?? did)}
          </strong>
          <span class="truncate muted small" title={`Tender ${version}`}>
            {mode === 'local' ? `Workspace ${workspace}` : location.host}
          </span>
        </div>
        <ThemeButton />
      </div>
    </header>
  );
}
