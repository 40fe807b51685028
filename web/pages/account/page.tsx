import { useEffect } from 'preact/hooks';
import { useAction } from '../../data/action.ts';
import { request } from '../../data/api.ts';
import { useObjects } from '../../data/live.ts';
import { refreshSession, useSession } from '../../data/session.ts';
import { navigate } from '../../router.tsx';
import { Button } from '../../ui/button.tsx';
import { Card, Facts, PageHeader } from '../../ui/page.tsx';
import { ErrorState } from '../../ui/states.tsx';
import { Meter } from '../meter.tsx';
import { KeysCard } from './keys.tsx';

const QUOTAS: Record<string, string> = {
  machines: 'Machines',
  cpus: 'CPUs',
  mem: 'Memory',
  clusters: 'Clusters',
  objects: 'Stored objects',
};
const SETTLE_MS = 300;

export function AccountPage() {
  const { mode, handle, did, workspace, gateway, version, quotas } = useSession();
  const signOut = useAction(async () => {
    await request('POST', '/auth/sign-out');
    await refreshSession();
    navigate('/');
  });

  // The use of the quotas comes with the session, and follows from these.
  const [contracts, clusters, infras] = [
    useObjects('computecontracts'),
    useObjects('clusters'),
    useObjects('infras'),
  ];
  useEffect(() => {
    // The shell says so when the connection is lost.
    const timer = setTimeout(() => refreshSession().catch(() => {}), SETTLE_MS);
    return () => clearTimeout(timer);
  }, [contracts, clusters, infras]);

  return (
    <>
      <PageHeader
        title="Account"
        description="Machines are rented as this account, and its requests are public in its repo."
        actions={
          mode === 'gateway' && (
            <Button busy={signOut.busy} onClick={signOut.run}>
              Sign out
            </Button>
          )
        }
      />
      {signOut.error !== undefined && <ErrorState error={signOut.error} />}
      <Card>
        <div class="identity">
          <Facts
            facts={{
              Handle: handle,
              DID: did ? <code>{did}</code> : 'None until the first rental',
              Gateway: gateway?.url,
              Workspace: mode === 'local' ? workspace : undefined,
              Version: `Tender ${version}`,
            }}
          />
        </div>
      </Card>
      {quotas.length > 0 && (
        <Card
          title="Quotas"
          description="The gateway's operator sets these. A cluster's nodes count as machines."
        >
          <div class="meters">
            {quotas.map(({ name, unit, used, limit }) => (
              <Meter
                key={name}
                label={QUOTAS[name] ?? name}
                used={used}
                limit={limit}
                bytes={unit === 'bytes'}
              />
            ))}
          </div>
        </Card>
      )}
      <KeysCard />
    </>
  );
}
