import { useEffect, useRef, useState } from 'preact/hooks';
import { TenderError } from '../../../src/host/errors.ts';
import { useAction } from '../../data/action.ts';
import { request } from '../../data/api.ts';
import { refreshSession } from '../../data/session.ts';
import { navigate } from '../../router.tsx';
import { Button } from '../../ui/button.tsx';
import { Field } from '../../ui/field.tsx';
import { ErrorState } from '../../ui/states.tsx';

export function SignInForm() {
  const [typed, setTyped] = useState('');
  /** Undefined until the account's server turns out to have no OAuth. */
  const [password, setPassword] = useState<string>();
  const [returned, setReturned] = useState(failureInAddress);
  const form = useRef<HTMLFormElement>(null);
  const asksPassword = password !== undefined;

  useEffect(() => {
    if (returned) navigate(location.pathname, { replace: true });
  }, [returned]);
  useEffect(() => {
    form.current?.querySelector<HTMLElement>(asksPassword ? 'input[type=password]' : 'input')?.focus();
  }, [asksPassword]);

  const submit = useAction(async () => {
    setReturned(undefined);
    const handle = typed.trim().replace(/^@/, '');
    if (asksPassword) return signIn(handle, password);
    const { redirect } = await request<{ redirect?: string }>('POST', '/auth/start', { handle });
    if (redirect) leaveFor(redirect);
    else setPassword('');
  });
  const error = submit.error ?? returned;

  return (
    <form
      ref={form}
      class="stack"
      onSubmit={(event) => {
        event.preventDefault();
        void submit.run();
      }}
    >
      <Field
        label="Handle"
        required
        autocomplete="username"
        placeholder="alice.bsky.social"
        hint={!asksPassword && 'Your atproto handle, or your DID.'}
        value={typed}
        onInput={(value) => {
          setTyped(value);
          // Another account may have OAuth, and then its password must not come here.
          setPassword(undefined);
        }}
      />
      {asksPassword && (
        <Field
          label="App password"
          type="password"
          required
          autocomplete="current-password"
          hint="OAuth is not available here for this account, so the gateway gets the password. Use an app password, if your server has them."
          value={password}
          onInput={setPassword}
        />
      )}
      {error !== undefined && <ErrorState error={error} />}
      <Button type="submit" variant="primary" busy={submit.busy}>
        {asksPassword ? 'Sign in' : 'Continue'}
      </Button>
    </form>
  );
}

async function signIn(handle: string, password: string): Promise<void> {
  await request('POST', '/auth/password', { handle, password });
  if ((await refreshSession()).signedIn) return;
  throw new TenderError('NoCookie', 'the password is right, but this browser did not keep the session', {
    next: `Allow cookies for ${location.host}, and try again.`,
  });
}

function leaveFor(address: string): void {
  // The account's server chose it.
  if (/^https?:\/\//.test(address)) return location.assign(address);
  throw new TenderError('BadAnswer', "your server's sign-in page is not a web address", {
    next: 'Tell whoever runs that server.',
  });
}

const LONGEST_MESSAGE = 400;

/** What the OAuth callback reported. Anyone can write such a link, so its words are quoted rather than said. */
function failureInAddress(): TenderError | undefined {
  const query = new URLSearchParams(location.search);
  const reason = query.get('error');
  if (!reason) return undefined;
  const said = (query.get('message') ?? reason).slice(0, LONGEST_MESSAGE).replaceAll(/\s+/g, ' ');
  const next =
    reason === 'NotAdmitted'
      ? "Ask this gateway's operator to admit you, and try again."
      : 'Enter your handle to try again.';
  return new TenderError(reason, 'signing in did not finish', { next: `“${said}”\n${next}` });
}
