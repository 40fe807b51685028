import { existsSync, rmSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import type { Runtime } from '../control/runtime.ts';
import { TenderError } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import type { DaemonInfo } from '../kinds/local-api.ts';
import { DEFAULT_WORKSPACE } from '../kinds/names.ts';
import { Requester } from '../kinds/parties.ts';
import { describeVault, serverAfter, type VaultServer, type VaultWish } from '../kinds/vault-choice.ts';
import type { Store } from '../store/store.ts';
import { copySecrets } from '../vault/copy.ts';
import { LocalVault } from '../vault/local-vault.ts';
import { CREDENTIAL_VARIABLES } from '../vault/server/login.ts';
import { ServerVault } from '../vault/server/server-vault.ts';
import type { Vault } from '../vault/vault.ts';
import { readVaultChoice, type VaultChoice, writeVaultChoice } from './vault-file.ts';

/** Of vaults on servers. A home's own has none. */
export interface VaultIds {
  now?: string;
  /** Where the secrets were before this start. */
  before?: string;
}

export interface HomeVault {
  vault: Vault;
  ids: VaultIds;
  report(): DaemonInfo['vault'];
}

/**
 * Opens the vault that the home has chosen, which may be away. If `wish` names another, the home moves there
 * with its secrets, or this throws and the home stays where it was. The caller holds the home's lock.
 */
export async function openVault(
  home: Home,
  { store, clock, log }: Runtime,
  env: NodeJS.ProcessEnv,
  wish: VaultWish = {},
): Promise<HomeVault> {
  const [file, dir] = [home.path('vault.json'), home.path('vault')];
  const open = async (server?: VaultServer, id?: string) =>
    server ? ServerVault.open({ server, id, env, clock, log }) : new LocalVault(dir);
  const now = readVaultChoice(file);
  const server = serverAfter(now?.server, wish);
  if (isDeepStrictEqual(server, now?.server)) return homeVault(await open(server, now?.id), now, now);

  const vault = await open(server);
  const next = server && vault instanceof ServerVault && vault.id ? { server, id: vault.id } : undefined;
  try {
    if (vault.health.outage) throw vault.health.outage;
    await expectNoStranger(vault, store);
    if (now ? now.id !== next?.id : existsSync(dir)) {
      const source = await open(now?.server, now?.id);
      const secrets = await copySecrets(source, vault).finally(() => source.close());
      log.info({ secrets, from: describeVault(now?.server), to: describeVault(server) }, 'secrets moved');
    }
  } catch (error) {
    vault.close();
    throw notMoved(error, now, server ? 'Give --vault-prefix one that is not in use.' : `Move ${dir} aside.`);
  }
  writeVaultChoice(file, next);
  // A server keeps its copy, since replicas may be using it.
  if (!now) rmSync(dir, { recursive: true, force: true });
  return homeVault(vault, next, now);
}

/** Replicas share both objects and secrets. Homes that shared only secrets would each sweep away the other's. */
async function expectNoStranger(vault: Vault, store: Store): Promise<void> {
  // In this order, since a Requester is there before its key is.
  const keys = await vault.workspace(DEFAULT_WORKSPACE).list('requester');
  if (keys.length > 0 && (await store.list(Requester)).items.length === 0)
    throw new TenderError('Conflict', "that prefix holds another home's secrets");
}

function homeVault(vault: Vault, choice?: VaultChoice, before?: VaultChoice): HomeVault {
  const server = choice?.server;
  function report() {
    const { outage } = vault.health;
    return (
      server && {
        server,
        outage: outage && { reason: outage.reason, message: outage.message, next: outage.next },
      }
    );
  }
  return { vault, ids: { now: choice?.id, before: before?.id }, report };
}

function notMoved(error: unknown, now: VaultChoice | undefined, toMakeRoom: string): unknown {
  if (!(error instanceof TenderError)) return error;
  const message = `${error.message}, so the secrets stay in ${describeVault(now?.server)}`;
  return new TenderError(error.reason, message, { next: error.next ?? toMakeRoom });
}

/** The environment as it was. Its credentials are taken out, so that no program which we start has them. */
export function takeCredentials(): NodeJS.ProcessEnv {
  const env = { ...process.env };
  for (const name of Object.keys(env)) if (CREDENTIAL_VARIABLES.test(name)) delete process.env[name];
  return env;
}
