import type { ComponentChildren } from 'preact';
import type { Identity, Session } from '../src/kinds/console.ts';
import { ContractPage } from './machines/contract.tsx';
import { MachinesPage } from './machines/list.tsx';
import { AccountPage } from './pages/account/page.tsx';
import { ApplyPage } from './pages/apply/page.tsx';
import { ClustersPage } from './pages/clusters/list.tsx';
import { ClusterPage } from './pages/clusters/page.tsx';
import { InfraListPage } from './pages/infra/list.tsx';
import { InfraPage } from './pages/infra/page.tsx';
import { SellingPage } from './pages/selling/page.tsx';
import { SignedOutPage } from './pages/sign-in/signed-out.tsx';
import type { IconName } from './ui/icon.tsx';

export interface Route {
  /** May have a `:name` part. */
  path: string;
  page: (params: { name: string }) => ComponentChildren;
  /** Its entry in the navigation, which stays marked on the paths below it. */
  nav?: { label: string; icon: IconName };
  /** Default: for everyone. */
  offered?: (session: Session & Identity) => boolean;
}

/** The first is the home page. */
export const ROUTES: Route[] = [
  { path: '/machines', page: () => <MachinesPage />, nav: { label: 'Machines', icon: 'machine' } },
  { path: '/machines/:name', page: ({ name }) => <ContractPage name={name} /> },
  { path: '/infra', page: () => <InfraListPage />, nav: { label: 'Infra', icon: 'infra' } },
  { path: '/infra/:name', page: ({ name }) => <InfraPage plural="infras" name={name} /> },
  { path: '/infra/ephemeral/:name', page: ({ name }) => <InfraPage plural="ephemeralinfras" name={name} /> },
  { path: '/clusters', page: () => <ClustersPage />, nav: { label: 'Clusters', icon: 'cluster' } },
  { path: '/clusters/:name', page: ({ name }) => <ClusterPage name={name} /> },
  { path: '/apply', page: () => <ApplyPage />, nav: { label: 'Apply YAML', icon: 'file' } },
  {
    path: '/selling',
    page: () => <SellingPage />,
    nav: { label: 'Selling', icon: 'selling' },
    offered: ({ mode }) => mode === 'local',
  },
  { path: '/account', page: () => <AccountPage />, nav: { label: 'Account', icon: 'account' } },
];

/** The whole window, for someone who is not signed in. */
export function signedOutPage(session: Session): ComponentChildren {
  return <SignedOutPage session={session} />;
}
