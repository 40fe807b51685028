import { useLoad } from '../data/action.ts';
import { refusals } from '../data/api.ts';
import { refreshSession, session } from '../data/session.ts';
import { useValue } from '../data/value.ts';
import { signedOutPage } from '../routes.tsx';
import { ErrorState, Loading } from '../ui/states.tsx';
import { Shell } from './shell.tsx';

export function App() {
  const now = useValue(session);
  const { error, reload } = useLoad(refreshSession, useValue(refusals));
  if (now?.signedIn) return <Shell key={now.workspace} />;
  if (now) return <>{signedOutPage(now)}</>;
  return <main class="page">{error ? <ErrorState error={error} onRetry={reload} /> : <Loading />}</main>;
}
