import { generateSshKey, type SshKey } from '../../host/ssh-key.ts';

let key: SshKey | undefined;

/** Made on first use rather than at start, so that clones of a booted guest do not share one. It is never on disk. */
export function hostKey(): SshKey {
  return (key ??= generateSshKey());
}
