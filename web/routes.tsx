import type { ComponentChildren } from 'preact';
import type { Identity, Session } from '../src/kinds/console.ts';
import { ContractPage } from './machines/contract.tsx';
import { MachinesPage } from './machines/list.tsx';
import type { IconName } from './ui/icon.tsx';
import { EmptyState } from './ui/states.tsx';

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
];

/** The whole window, for someone who is not signed in. */
export function signedOutPage(_session: Session): ComponentChildren {
  return <EmptyState icon="account" title="You are not signed in" />;
}
