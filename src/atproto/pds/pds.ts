import type { Clock } from '../../host/clock.ts';
import type { Migrations } from '../../host/formats.ts';
import type { Log } from '../../host/log.ts';
import type { Http } from '../../net/http.ts';
import { Directory } from '../directory.ts';
import { EVENT_TABLES, EventLog } from '../firehose/event-log.ts';
import { Firehose } from '../firehose/firehose.ts';
import { importKey } from '../keys.ts';
import { openDatabase, type Server } from '../server.ts';
import { xrpcApp } from '../xrpc-server.ts';
import { serveAccounts } from './account-methods.ts';
import { ACCOUNT_TABLES, Accounts } from './accounts.ts';
import { Committer } from './committer.ts';
import { Guesses } from './guesses.ts';
import { serveIdentity } from './identity-methods.ts';
import { type MarketRules, serveInvitations } from './invitation-methods.ts';
import { INVITATION_TABLES, Invitations } from './invitations.ts';
import { ensureSecret, Keyring, type Secrets } from './keyring.ts';
import { Quota, type QuotaSettings } from './quota.ts';
import { serveReads } from './read-methods.ts';
import { Registrar } from './registrar.ts';
import { REPO_TABLES, RepoStore } from './repo-store.ts';
import { Sessions } from './sessions.ts';
import { serveSync } from './sync-methods.ts';
import { serveWrites } from './write-methods.ts';

export interface PdsOptions {
  dir: string;
  /** Where others reach this server. It goes into each account's DID document. */
  url: string;
  plcUrl: string;
  http: Http;
  clock: Clock;
  log: Log;
  /** Whoever knows its `invite-code`, if it has one, can make operators' accounts. Others need an invitation. */
  secrets: Secrets;
  rules: MarketRules;
  /** Default: none. */
  quota?: QuotaSettings | undefined;
}

const MIGRATIONS: Migrations<'pds.db'> = [
  [ACCOUNT_TABLES, REPO_TABLES, EVENT_TABLES].join(';'),
  INVITATION_TABLES,
];

/** A personal data server. It needs the PLC directory to start only if `url` has changed. */
export async function createPds({
  dir,
  url,
  plcUrl,
  http,
  clock,
  log,
  secrets,
  rules,
  quota: settings,
}: PdsOptions): Promise<Server> {
  const rotationKey = await importKey(await ensureSecret(secrets, 'rotation-key'));
  const sessions = new Sessions(await ensureSecret(secrets, 'jwt-secret'), clock);
  const keyring = new Keyring(secrets);
  const registrar = new Registrar({ http, plcUrl, url, rotationKey });

  const db = openDatabase(dir, 'pds', MIGRATIONS);
  const events = new EventLog(db);
  const repos = new RepoStore(db);
  const committer = new Committer({ db, repos, events, keyring, clock });
  const accounts = new Accounts({ db, events, committer, registrar, keyring, clock, url });
  try {
    await accounts.relocate();
  } catch (error) {
    db.close();
    throw error;
  }

  const invitations = new Invitations(db, clock);
  const quota = settings && new Quota(repos, clock, settings);
  const guesses = new Guesses(clock);
  const app = xrpcApp(log);
  app.get('/xrpc/_health', (c) => c.json({ version: 'tender' }));
  serveAccounts(app, { accounts, sessions, keyring, secrets, guesses, clock, url });
  serveInvitations(app, { accounts, invitations, sessions, committer, guesses, quota, rules });
  serveIdentity(app, { accounts, sessions, invitations, registrar, clock });
  serveReads(app, { accounts, repos, directory: new Directory({ http, clock, plcUrl }) });
  serveWrites(app, { accounts, sessions, committer, invitations, quota, rules, clock });
  serveSync(app, { repos, committer, invitations, clock });

  const firehose = new Firehose(events);
  return {
    fetch: app.fetch,
    upgrade: firehose.upgrade,
    close() {
      firehose.close();
      db.close();
    },
  };
}
