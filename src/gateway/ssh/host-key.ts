import ssh2, { type ParsedKey } from 'ssh2';
import { TenderError } from '../../host/errors.ts';
import { generateSshKey } from '../../host/ssh-key.ts';
import { BUNDLE_KEY, parseBundle } from '../../kinds/secret-bundle.ts';
import type { SshServer } from '../../kinds/ssh-server.ts';
import type { Secrets } from '../../vault/vault.ts';

/** One for each workspace, so that it outlives a server that is deleted and made again. */
const OWN = 'ssh-server/host-key';

export async function hostKeyOf(secrets: Secrets, { spec: { hostKeyRef } }: SshServer): Promise<ParsedKey> {
  const { path = OWN } = hostKeyRef ?? {};
  const text = hostKeyRef
    ? await secrets.get({ path, key: BUNDLE_KEY }).then((bundle) => bundle && parseBundle(bundle)[0]?.value)
    : await secrets.ensure({ path }, () => generateSshKey().privateKey);
  const key = text && ssh2.utils.parseKey(text);
  if (key && !(key instanceof Error) && key.isPrivateKey()) return key;
  throw new TenderError('NoHostKey', `${path} does not hold an ssh private key with no passphrase`, {
    next: `Store one: tender secret set ${path} /key=FILE`,
  });
}
