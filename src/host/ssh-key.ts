import { generateKeyPairSync } from 'node:crypto';
import { sha256 } from './hash.ts';
import { sized, uint32 } from './ssh-wire.ts';

export interface SshKey {
  type: string;
  /** The base64 blob alone. */
  publicKey: string;
  /** In OpenSSH's format, the only one in which ssh2 reads an ed25519 key. */
  privateKey: string;
}

const TYPE = 'ssh-ed25519';

/** Made with node:crypto, since ssh2 cannot parse some of the keys that its own generator makes. */
export function generateSshKey(): SshKey {
  const { x = '', d = '' } = generateKeyPairSync('ed25519').privateKey.export({ format: 'jwk' });
  const [point, seed] = [Buffer.from(x, 'base64url'), Buffer.from(d, 'base64url')];
  const blob = Buffer.concat([sized(TYPE), sized(point)]);
  const secret = Buffer.concat([uint32(0), uint32(0), blob, sized(seed, point), sized('')]);
  const padding = Buffer.from([1, 2, 3, 4, 5, 6, 7]).subarray(0, -secret.length & 7);
  const unencrypted = [Buffer.from('openssh-key-v1\0'), sized('none'), sized('none'), sized('')];
  const file = Buffer.concat([...unencrypted, uint32(1), sized(blob), sized(secret, padding)]);
  const label = 'OPENSSH PRIVATE KEY';
  return {
    type: TYPE,
    publicKey: blob.toString('base64'),
    privateKey: `-----BEGIN ${label}-----\n${file.toString('base64')}\n-----END ${label}-----\n`,
  };
}

/** As `ssh-keygen -l` prints it. */
export function fingerprintOf(blob: Buffer): string {
  return `SHA256:${sha256(blob).toString('base64').replace(/=+$/, '')}`;
}
