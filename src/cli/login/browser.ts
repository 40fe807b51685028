import { createInterface } from 'node:readline';
import type { Identity } from '../../atproto/identify.ts';
import type { Credential } from '../../atproto/session/credential.ts';
import { authorize } from '../../atproto/session/oauth.ts';
import { MINUTE, systemClock } from '../../host/clock.ts';
import { hasReason, TenderError } from '../../host/errors.ts';
import { OAUTH_SCOPES } from '../../market/scopes.ts';
import type { Http } from '../../net/http.ts';
import { type Listener, listen } from '../../net/listen.ts';
import { openBrowser } from '../browser.ts';
import { note } from '../output.ts';
import { during } from '../progress.ts';

const PATIENCE = 10 * MINUTE;

/** OAuth, as a loopback client. */
export async function signInByBrowser(
  http: Http,
  identity: Identity,
  { open }: { open: boolean },
): Promise<Credential> {
  const listener = await listen({ host: '127.0.0.1', port: 0 });
  try {
    const redirectUri = `${listener.url}/callback`;
    const { url, state, finish } = await during(`asking ${identity.pdsUrl} for a sign-in`, () =>
      authorize(http, identity, { redirectUri }, OAUTH_SCOPES),
    );
    const redirected = awaitRedirect(listener, state);
    note(
      'To sign in, open this address in a browser:',
      `  ${url}`,
      'If the browser is on another machine, it will end at a page that does not load. Paste the address of that page here.',
    );
    // The address comes from the server, which must not get to name a file or another program's scheme.
    if (open && url.startsWith('https://')) openBrowser(url);
    const params = await redirected;
    return await during('signing in', () => finish(params));
  } catch (error) {
    if (!hasReason(error, 'NoOAuth', 'OAuthFailed')) throw error;
    const message = error.reason === 'NoOAuth' ? `${identity.pdsUrl} does not offer OAuth` : error.message;
    const next = 'Run the command again with --app-password.';
    throw new TenderError(error.reason, message, { next, cause: error });
  } finally {
    await listener.close();
  }
}

/** The query of the redirect, whether the browser brings it or the person does. Any for another sign-in is ignored. */
function awaitRedirect(listener: Listener, state: string): Promise<URLSearchParams> {
  const pasted = createInterface({ input: process.stdin });
  let cancel = () => {};
  return new Promise<URLSearchParams>((resolve, reject) => {
    function take(address: string): boolean {
      const params = URL.canParse(address) ? new URL(address).searchParams : undefined;
      if (params?.get('state') === state) resolve(params);
      return params?.get('state') === state;
    }
    listener.serve({
      fetch: ({ url }) =>
        take(url)
          ? new Response('You can close this page. Tender goes on in the terminal.')
          : new Response('This is not the sign-in that Tender is waiting for.', { status: 400 }),
    });
    pasted.on('line', (line) => {
      if (line.trim() && !take(line.trim()))
        note(`That is not the address of this sign-in. It begins with ${listener.url}/callback?`);
    });
    const late = new TenderError('Timeout', 'nobody approved the sign-in within 10 minutes', {
      next: 'Run the command again, with --app-password if there is no browser.',
    });
    cancel = systemClock.after(PATIENCE, () => reject(late));
  }).finally(() => {
    cancel();
    pasted.close();
    process.stdin.destroy();
  });
}
