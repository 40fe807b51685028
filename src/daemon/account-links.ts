import type { Vault } from '../vault/vault.ts';

// A refresh token is spent by its use, so two copies of one account would lock each other out.
// A workspace that rents as the home's owner therefore holds only the name of the one that has the credentials.

const key = 'held-in';

export function linkAccount(vault: Vault, workspace: string, path: string, holder: string): Promise<void> {
  return vault.workspace(workspace).put({ path, key }, holder);
}

/** The workspace whose vault has the credentials of the account at `path`. */
export async function accountHolder(vault: Vault, workspace: string, path: string): Promise<string> {
  return (await vault.workspace(workspace).get({ path, key })) ?? workspace;
}
