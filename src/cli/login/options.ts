import { X509Certificate } from 'node:crypto';
import type { Membership } from '../../kinds/membership.ts';
import type { Profile } from '../../kinds/names.ts';
import { badInput } from '../failure.ts';
import { readText } from '../input.ts';

export interface LoginOptions {
  appPassword?: boolean;
  browser: boolean;
  profile?: Profile[];
  address?: string;
  plc?: string;
  pds?: string;
  relay?: string[];
  jetstream?: string;
  ingress?: string;
  allowHost?: string[];
  ca?: string;
}

export type Servers = Omit<Membership, 'did' | 'handle' | 'accountPath' | 'pdsUrl'>;

const PUBLIC = {
  plcUrl: 'https://plc.directory',
  relayUrls: ['https://relay1.us-east.bsky.network'],
  jetstreamUrl: 'https://jetstream1.us-east.bsky.network',
};

/** A flag wins over what the account had before, and that over the public network, which another directory rules out. */
export function serversOf(options: LoginOptions, before?: Membership): Servers {
  const isPublic = (options.plc ?? PUBLIC.plcUrl) === PUBLIC.plcUrl;
  const usual: Partial<Servers> = before ?? (isPublic ? PUBLIC : {});
  const ingressUrl = options.ingress ?? usual.ingressUrl;
  return {
    plcUrl: options.plc ?? usual.plcUrl ?? PUBLIC.plcUrl,
    relayUrls: options.relay ?? usual.relayUrls ?? [],
    jetstreamUrl: options.jetstream ?? (options.relay ? before : usual)?.jetstreamUrl,
    ingressUrl,
    allowedHosts: [
      ...new Set([
        ...(options.allowHost ?? usual.allowedHosts ?? []),
        // Each party behind an ingress has a port of its own there.
        ...(ingressUrl ? [new URL(ingressUrl).hostname] : []),
      ]),
    ],
    caBundle: options.ca === undefined ? usual.caBundle : readAuthorities(options.ca),
  };
}

function readAuthorities(file: string): string {
  const text = readText(file, 65_536);
  const certificates = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
  // Nothing else is taken, since the file may also hold a private key, and the bundle goes into objects.
  if (certificates?.every(isCertificate)) return `${certificates.join('\n')}\n`;
  throw badInput(
    `${file} holds no certificate, or a damaged one`,
    'Give a PEM file, with a line "-----BEGIN CERTIFICATE-----".',
  );
}

function isCertificate(pem: string): boolean {
  try {
    return new X509Certificate(pem).raw.length > 0;
  } catch {
    return false;
  }
}
