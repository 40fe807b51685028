import type { Duplex } from 'node:stream';

export interface GuestSetup {
  hostname: string;
  userData: string;
  files?: { path: string; content: string; mode: number }[];
}

export interface GuestReport {
  hostKeys: { type: string; publicKey: string }[];
  warnings: string[];
}

export interface GuestChannel {
  provision(setup: GuestSetup): Promise<GuestReport>;
  dial(port: number): Promise<Duplex>;
  readonly closed: Promise<void>;
  close(): void;
}

export declare function openChannel(
  stream: Duplex,
  onCall: (connection: Duplex) => void,
): Promise<GuestChannel>;
