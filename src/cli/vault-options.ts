import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Command } from 'commander';
import type { DaemonStatus } from '../client/daemon.ts';
import type { Home } from '../host/home.ts';
import { DEFAULT_PLACE, LOCAL_VAULT, serverAfter, type VaultWish } from '../kinds/vault-choice.ts';
import { badInput, needsRestart } from './failure.ts';
import { note } from './output.ts';

/** Adds the flags that say where the secrets are kept. None of them takes a credential. */
export function withVaultOptions(command: Command): Command {
  return command
    .optionsGroup('Where secrets are kept:')
    .option('--vault <url>', 'an OpenBao or Vault server, or "local". The secrets move there', address)
    .option('--vault-mount <path>', `its KV version 2 engine (default: ${DEFAULT_PLACE.mount})`, vaultPath)
    .option('--vault-prefix <path>', `this home's folder in it (default: ${DEFAULT_PLACE.prefix})`, vaultPath)
    .option('--vault-namespace <path>', "the server's namespace, if it has those", vaultPath)
    .option('--vault-ca-file <file>', 'the authority of its certificate (default: $VAULT_CACERT)', file)
    .option('--vault-token-file <file>', 'log in with this token (default: $VAULT_TOKEN)', file)
    .option('--vault-role-id-file <file>', 'log in as this AppRole (default: $VAULT_ROLE_ID)', file)
    .option('--vault-secret-id-file <file>', "the role's secret ID (default: $VAULT_SECRET_ID)", file)
    .option('--vault-approle-mount <path>', 'where AppRole is enabled (default: approle)', vaultPath);
}

/** Parts those flags from the others. The wish is undefined if there is nothing to change. */
export function takeVaultWish<Flags extends object>(
  flags: Flags,
  home: Home,
  running: DaemonStatus | undefined,
): [VaultWish | undefined, Flags] {
  const entries = Object.entries(flags);
  const others = Object.fromEntries(entries.filter(([name]) => !name.startsWith('vault'))) as Flags;
  const fields = entries
    .filter(([name]) => name.startsWith('vault'))
    .map(([name, value]) => [
      name.slice('vault'.length).replace(/^./, (first) => first.toLowerCase()) || 'url',
      value,
    ]);
  if (fields.length === 0) return [undefined, others];

  const wish: VaultWish = Object.fromEntries(fields);
  if (wish.url === LOCAL_VAULT ? fields.length > 1 : !wish.url && !existsSync(home.path('vault.json')))
    throw badInput('those flags are for a vault on a server', 'Name it with: --vault URL');
  if (wish.tokenFile && wish.roleIdFile && ![wish.tokenFile, wish.roleIdFile].includes('none'))
    throw badInput('a token and an AppRole are two ways to log in', 'Give one of them.');
  if (wish.url && /^http:\/\/(?!(localhost|127\.[\d.]+|\[::1\])([:/]|$))/.test(wish.url))
    note(`warning: secrets and the token go to ${wish.url} unencrypted. Use https.`);
  if (!running) return [wish, others];
  const now = running.vault?.server;
  if (isDeepStrictEqual(serverAfter(now, wish), now)) return [undefined, others];
  throw needsRestart('AlreadyRunning', 'the vault cannot be changed while the daemon runs');
}

// These throw errors of our own, since commander's would quote a credential that was given by mistake.

function address(text: string): string {
  if (text === LOCAL_VAULT) return text;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && url.href === url.origin + url.pathname)
    return url.href.replace(/(\/v1)?\/*$/, '');
  throw badInput(
    '--vault takes "local", or a URL with no user or query',
    'For example: https://vault.example.com:8200',
  );
}

export function vaultPath(text: string): string {
  const path = text.replace(/^\/|\/$/g, '');
  if (path.length <= 200 && path.split('/').every((word) => /^[\w-]+(\.[\w-]+)*$/.test(word))) return path;
  throw badInput('a mount, prefix or namespace of a vault is words joined by "/"', 'For example: teams/shop');
}

function file(text: string): string {
  if (text === 'none') return text;
  if (/^\/(dev\/(fd\/|stdin)|proc\/self\/)/.test(text) || !existsSync(text))
    throw badInput(
      'a --vault-...-file flag names no lasting file',
      'Give it the path of a file, which the daemon reads at each login.',
    );
  return resolve(text);
}
