import type { Socket } from 'node:net';
import type { Log } from '../host/log.ts';
import type { Component, ComponentStatus, ServiceRef } from '../kinds/component.ts';
import type { Explanation } from '../kinds/fields.ts';
import type { Kind } from '../kinds/kind.ts';
import type { Listener, Site } from '../net/listen.ts';

/** How to run the objects of one kind. */
export interface Service<T extends Component, I extends Instance = Instance> {
  kind: Kind<T>;
  /** Of a protocol other than HTTP, such as `ssh`. Its instances get each TCP connection through `accept`. */
  scheme?: string;
  /** Holds a deleted object, and keeps its service running, until the instance has drained. */
  finalizer?: string;
  /** A workspace can have only one running, since two would do the same work twice. */
  single?: boolean;
  /** Every replica runs it, and the one whose duty it is reports on it. Otherwise only that one runs it. */
  everywhere?: boolean;
  /** Fields of the spec that a running instance takes through `adjust`, with no restart. */
  adjustable?: (keyof T['spec'] & string)[];
  /** Resolves when the service is ready. If it throws, it must leave nothing running. */
  start(context: ServiceContext<T>): Promise<I>;
}

export interface ServiceContext<T> {
  object: T;
  /** The origin at which peers reach it. */
  url: string;
  /** A private folder for its data. */
  dir: string;
  log: Log;
  /** The URL of another service, once that is ready. */
  resolve(kind: Kind, ref: ServiceRef): Promise<string>;
  /** The site of another component in this workspace. It answers 503 whenever that is not running. */
  siteOf(kind: string, name: string): Site;
  /** A further listener, at the host of its own and with the same certificate. The service closes it. */
  listen(port: number): Promise<Listener>;
  /** Says that the service has ended by itself, with the error if there was one. */
  exit(error?: unknown): void;
  /** Says that the instance's `status` has changed. */
  changed(): void;
}

export interface Instance {
  site?: Site;
  accept?: (socket: Socket) => void;
  /** What it adds to its status. With a `phase`, it runs and yet is not ready. */
  status?: { reason?: string } & Pick<
    Partial<ComponentStatus>,
    'phase' | 'message' | 'next' | 'address' | 'did'
  >;
  /** Called with the latest object, also when nothing has changed. The status waits for it. */
  adjust?(object: Component): Promise<void>;
  /** What keeps it from part of its work, though it runs. */
  trouble?(): Explanation | undefined;
  /** Takes on no new work, and resolves once nothing depends on it. */
  drain?(): Promise<void>;
  stop(): Promise<void> | void;
}
