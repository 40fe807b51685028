import { useEffect } from 'preact/hooks';
import type { Session } from '../../../src/kinds/console.ts';
import { useLocation } from '../../router.tsx';
import { ThemeButton } from '../../shell/theme.tsx';
import { Command } from '../../ui/copy.tsx';
import { Logo } from '../../ui/logo.tsx';
import { SignInForm } from './form.tsx';

export function SignedOutPage({ session }: { session: Session }) {
  const local = session.mode === 'local';
  useEffect(() => {
    document.title = `${local ? 'Signed out' : 'Sign in'} · Tender`;
  }, [local]);
  return (
    <div class="doorway">
      <main class="stack">
        <Logo />
        {local ? <NewLink /> : <SignIn />}
      </main>
      <footer class="row muted small">
        Tender {session.version}
        <ThemeButton />
      </footer>
    </div>
  );
}

function SignIn() {
  return (
    <>
      <header>
        <h1>Sign in to Tender</h1>
        <p class="muted wrap">
          Rent machines and run clusters through {location.host}, as your atproto account.
        </p>
      </header>
      <div class="card">
        <SignInForm />
        <aside class="small">
          <strong>What you rent is public.</strong> Each request is a record in your own repo, where anyone
          can read it, with its user data and ssh public keys. Put no secret in user data. Signing in also
          publishes there that you vouch for this gateway's operator.
        </aside>
      </div>
    </>
  );
}

function NewLink() {
  const spent = useLocation().searchParams.get('error') === 'LinkSpent';
  return (
    <>
      <header>
        <h1>Open the console from a terminal</h1>
        <p class="muted">
          {spent
            ? 'That link has been used, or is too old. Each one works once.'
            : 'This browser has not been let in, or the daemon has restarted since.'}
        </p>
      </header>
      <div class="card">
        <div class="stack tight">
          <p>On the computer that has Tender, run:</p>
          <Command text="tender ui" />
        </div>
        <aside class="small">
          The link that it opens holds a key, so that other users and websites cannot reach your machines.
        </aside>
      </div>
    </>
  );
}
