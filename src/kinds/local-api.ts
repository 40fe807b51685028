// What the daemon serves beside objects, shared by it and its clients.

import type { Explanation } from './fields.ts';
import type { Membership } from './membership.ts';
import type { Profile, Role } from './names.ts';
import type { KubernetesInfo } from './store-choice.ts';
import type { VaultServer } from './vault-choice.ts';

export const LOCAL_API = '/tender/v1';

/** The protocol that a connection switches to when it becomes a stream to a guest's port. */
export const STREAM_PROTOCOL = 'tender-stream/1';

export interface DaemonInfo {
  pid: number;
  version: string;
  startedAt: string;
  /** Whether it started by itself, and so leaves when idle. */
  automatic: boolean;
  /** Where it serves health and metrics over TCP, if it does. */
  monitor?: string;
  /** A daemon from before there were profiles names none. */
  profiles?: Profile[];
  /** Unless it is the local one. */
  market?: Omit<Membership, 'caBundle' | 'accountPath'>;
  /** Unless it is the home's own. */
  vault?: { server: VaultServer; outage?: Explanation };
  /** Unless the objects are in the home. */
  kubernetes?: KubernetesInfo;
  /** The daemons that are on its Kubernetes API server now. Absent with the embedded store. */
  replicas?: { name: string; isThis: boolean; leads: Role[] }[];
}

/** The outcome of one health check. */
export interface Finding {
  name: string;
  problem?: string;
}

/** What a starting daemon tells the process that spawned it. */
export type StartReport = { ready: true } | { ready: false; reason: string; message: string; next?: string };

export const MAX_LOCAL_BIDDERS = 100;
export const MAX_WARM = 32;

/** A secret as it is listed: the paths of its files, and no value. */
export interface SecretSummary {
  name: string;
  key: string;
  files: string[];
}

/** A kubeconfig that has been given out. Its key is kept nowhere. */
export interface Grant {
  id: string;
  issuedAt: string;
  expiresAt: string;
}

/** What goes into a kubeconfig for the embedded API. `ca` is PEM. */
export interface KubectlCredential extends Grant {
  server: string;
  ca: string;
  token: string;
}

export const MAX_KUBECONFIG_SECONDS = 365 * 86_400;
