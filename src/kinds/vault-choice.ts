// Shared by the command and the daemon, so nothing here may load zod.

/** Where on an OpenBao or Vault server a home keeps its secrets. It names files, and holds no credential. */
export interface VaultServer {
  url: string;
  mount: string;
  prefix: string;
  namespace?: string;
  caFile?: string;
  tokenFile?: string;
  roleIdFile?: string;
  secretIdFile?: string;
  approleMount?: string;
}

/** What `tender up` asks for. The `url` may be `local`. What is left out stays as it is, and `none` removes it. */
export type VaultWish = Partial<VaultServer>;

export const LOCAL_VAULT = 'local';
export const DEFAULT_PLACE = { mount: 'secret', prefix: 'tender' };

/** Undefined stands for the local vault. */
export function serverAfter(now: VaultServer | undefined, wish: VaultWish): VaultServer | undefined {
  const url = wish.url ?? now?.url;
  if (!url || url === LOCAL_VAULT) return undefined;
  // One way to log in replaces the other.
  const replaced = wish.tokenFile
    ? { roleIdFile: undefined, secretIdFile: undefined }
    : (wish.roleIdFile ?? wish.secretIdFile) && { tokenFile: undefined };
  const fields = Object.entries({ ...now, ...replaced, ...wish }).filter(
    ([, value]) => value && value !== 'none',
  );
  return { ...DEFAULT_PLACE, ...Object.fromEntries(fields), url };
}

export function describeVault(server: VaultServer | undefined): string {
  return server ? `${server.mount}/${server.prefix} at ${server.url}` : "the home's own vault";
}
