/** What the host asks an agent to do, once. User data is parsed on the host, so that the agent stays small. */
export interface Plan {
  hostname: string;
  steps: Step[];
  /** What was wrong with the user data. The agent adds its own, and keeps all of them for a repeated request. */
  warnings: string[];
}

export type Step = WriteStep | RunStep | ResolverStep;

export interface WriteStep {
  kind: 'write';
  /** What a warning calls this step. Warnings are public, so this is never a path or a command. */
  name: string;
  path: string;
  base64: string;
  mode: number;
  gzip?: boolean;
  append?: boolean;
}

export interface RunStep {
  kind: 'run';
  name: 'bootcmd' | 'runcmd' | 'script' | 'cloud-init';
  /** Starts with `#!`. */
  script: string;
}

/** Makes the guest itself answer DNS at `address`, by asking `upstream`. */
export interface ResolverStep {
  kind: 'resolver';
  name: 'resolver';
  address: string;
  upstream: string;
}

export const AUTHORIZED_KEYS = '/root/.ssh/authorized_keys';

/** Where a guest's programs reach their host's GuestControlPlane, over HTTP. */
export const CONTROL_SOCKET = '/run/tender/control.sock';
export const SECRETS_RELAY = '/v1/secrets';
