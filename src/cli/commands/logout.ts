import type { Api } from '../../client/api.ts';
import { LOCAL_API } from '../../kinds/local-api.ts';
import type { Logout } from '../../kinds/login.ts';
import { action, command } from '../command.ts';
import { note, print } from '../output.ts';
import { during } from '../progress.ts';

export const logout = command('logout', 'Revoke and forget the sign-in, and go back to the local market', {
  'Sign out': 'tender logout',
})
  .option(
    '--force',
    'sign out with machines held, and stay in the market. Releases then wait for the next login',
  )
  .action(action(signOut));

async function signOut(api: Api, { force }: { force?: boolean }) {
  const path = `${LOCAL_API}/login${force ? '?force=true' : ''}`;
  const { did, method, unrevoked } = await during('signing out', () =>
    api.json<Logout>(path, { method: 'DELETE' }),
  );
  print(method === 'none' ? `${did} was already signed out.` : `Signed out of ${did}.`);
  if (unrevoked)
    note(
      `The sign-in is forgotten here, but was not revoked: ${unrevoked}`,
      "  End it in your account's settings.",
    );
  else if (method === 'app-password')
    note("The app password itself works until you delete it in your account's settings.");
}
