import { setMaxListeners } from 'node:events';
import type { Identity } from '../../atproto/identify.ts';
import { atUri } from '../../atproto/records.ts';
import type { Credential } from '../../atproto/session/credential.ts';
import { Controller, type Result } from '../../control/controller.ts';
import type { Runtime } from '../../control/runtime.ts';
import { backoff, MINUTE, SECOND, timestamp } from '../../host/clock.ts';
import { hasReason, TenderError } from '../../host/errors.ts';
import { shortHash } from '../../host/hash.ts';
import { Turns } from '../../host/turns.ts';
import type { GatewayAPI } from '../../kinds/gateway.ts';
import { keyText } from '../../kinds/kind.ts';
import type { Standing } from '../../kinds/member.ts';
import { GROUP } from '../../kinds/names.ts';
import { Requester } from '../../kinds/parties.ts';
import { NSID } from '../../market/nsid.ts';
import type { Party } from '../../market/party.ts';
import { vouch } from '../../market/vouch.ts';
import { forgetKubeconfigs } from '../clusters/kubeconfigs.ts';
import { confinedStore, writesSettled } from '../confine/store.ts';
import type { Member, Members, Premises } from '../context.ts';
import { forgetSessions } from '../sign-in/sessions.ts';
import { expectAdmitted } from './admission.ts';
import { evict } from './eviction.ts';
import { GATEWAY_LABEL, keyIn, keyOf, MARKS, type MemberRecord, recordOf, refusal } from './record.ts';

const WRITE = { manager: `${GROUP}/gateway` };

/** How soon a vouch that was taken back somewhere else shuts a member out. */
const REVIEW_INTERVAL = MINUTE;

export interface RosterOptions extends Premises {
  object(): GatewayAPI;
  url: string;
  operator: Party;
  /** The spec of the Requester that acts for a member. */
  requesterSpec(member: Identity & { workspace: string }): object;
  /** Stores what the gateway acts as a member with, or with none drops it. What it replaces is revoked. */
  keep(member: Identity & { workspace: string }, credential?: Credential): Promise<void>;
}

/** Who a gateway's members are: enrols them, keeps judging them, and clears up after those who are shut out. */
export class Roster implements Members {
  readonly #options: RosterOptions;
  readonly #label: string;
  readonly #controller: Controller<Requester>;
  readonly #withHandle: (handle: string) => Requester[];
  readonly #present = new Map<string, { member: Member; leave(): void }>();
  /** How often each eviction that is under way has been looked at. */
  readonly #evictions = new Map<string, number>();
  readonly #turns = new Turns();

  constructor(options: RosterOptions) {
    this.#options = options;
    this.#label = shortHash(keyText(options.object().metadata), 16);
    // The gateway runs on one replica, whichever of them leads the Requesters.
    const runtime: Runtime = { ...options.runtime, duty: undefined };
    this.#controller = new Controller(runtime, Requester, {
      name: 'gateway',
      selector: { labels: `${GATEWAY_LABEL}=${this.#label}` },
      workers: 4,
      reconcile: ({ metadata }) =>
        this.#turns.take(metadata.namespace, () => this.#review(metadata.namespace)),
    });
    this.#withHandle = this.#controller.cache.index((each) => recordOf(each).handle);
    this.#controller.cache.listen(({ namespace }, now) => {
      if (!now) this.#present.get(namespace)?.leave();
    });
  }

  start(): Promise<void> {
    return this.#controller.start();
  }

  async stop(): Promise<void> {
    for (const { leave } of this.#present.values()) leave();
    await this.#controller.stop();
  }

  of(did: string): Promise<Member> {
    return this.#member(keyOf(did).namespace, did);
  }

  ofWorkspace(workspace: string): Promise<Member> {
    return this.#member(workspace, 'that account');
  }

  /** A handle can pass from one account to another, so it means whoever signed in with it last. */
  async ofHandle(handle: string): Promise<Member> {
    if (handle.startsWith('did:')) return this.of(handle);
    const records = this.#withHandle(handle.toLowerCase()).map(recordOf);
    const [last] = records.toSorted((one, other) => other.signedInAt.localeCompare(one.signedInAt));
    if (!last) throw refusal(handle, this.#options.url);
    return this.of(last.did);
  }

  has(workspace: string): boolean {
    return this.#controller.cache.get(keyIn(workspace)) !== undefined;
  }

  /** Everyone who has signed in, whatever their standing. */
  list(): Requester[] {
    return this.#controller.cache.values();
  }

  /** Judges every member again, now. */
  reviewAll(): void {
    for (const { metadata } of this.list()) this.#controller.wake(metadata);
  }

  /** Throws what `enrol` would, so that nobody approves a sign-in in vain. */
  async expectWelcome({ did, handle }: Identity): Promise<void> {
    const { operator, object } = this.#options;
    await expectAdmitted(operator, object(), did, handle);
    const found = await this.#find(keyOf(did).namespace);
    if (found && found.metadata.labels?.[GATEWAY_LABEL] !== this.#label)
      throw new TenderError('Conflict', "this account is a member of another of this host's gateways");
    if (found && recordOf(found).standing === 'Removed') {
      throw new TenderError('Conflict', 'what this account had here is still being removed', {
        next: 'Try again in a minute.',
      });
    }
    const { maxMembers } = object().spec;
    if (!found && this.list().length >= maxMembers) {
      throw new TenderError('Full', `this gateway has its ${maxMembers} members`, {
        next: 'Ask its operator to raise spec.maxMembers, or to free a place: tender members remove WHO --purge',
      });
    }
  }

  /** Makes a member of an account that has proved who it is, or renews one. Resolves once it can rent. */
  async enrol(identity: Identity, credential: Credential): Promise<Member> {
    const { runtime, keep, requesterOf, operator } = this.#options;
    const { namespace: workspace } = keyOf(identity.did);
    await this.#turns.take(workspace, async () => {
      await this.expectWelcome(identity);
      const found = await this.#find(workspace);
      // What was issued while they were being shut out must not come to life again.
      if (!found || recordOf(found).standing !== 'Active') await this.#endAccess(workspace);
      await keep({ ...identity, workspace }, credential);
      const signedInAt = timestamp(runtime.clock.now());
      await this.#write({ ...identity, workspace, signedInAt, standing: 'Active' });
    });
    // Without it, the member's own policy would refuse every bid of the operator's.
    const { party } = await requesterOf(workspace);
    const isOthers = party.did !== operator.did;
    if (isOthers && !(await party.repos.get(atUri(party.did, NSID.vouch, operator.did))))
      await vouch(party, operator.did);
    return this.of(identity.did);
  }

  async revoke(did: string, standing: Standing = 'Revoked'): Promise<void> {
    const key = keyOf(did);
    await this.#turns.take(key.namespace, async () => {
      const found = await this.#find(key.namespace);
      if (found?.metadata.labels?.[GATEWAY_LABEL] === this.#label)
        await this.#shutOut(recordOf(found), standing);
    });
    this.#controller.wake(key);
  }

  async #member(workspace: string, who: string): Promise<Member> {
    const { runtime, url, object } = this.#options;
    const known = this.#present.get(workspace);
    if (known) return known.member;
    if (!this.has(workspace)) throw refusal(who, url);
    // In turn, or one who is being shut out could be let in by an earlier read.
    return this.#turns.take(workspace, async () => {
      const found = await this.#find(workspace);
      if (!found) throw refusal(who, url);
      const { standing, signedInAt: _, ...record } = recordOf(found);
      if (standing !== 'Active') throw refusal(record.handle ?? who, url, standing);
      const raced = this.#present.get(workspace);
      if (raced) return raced.member;
      const gone = new AbortController();
      setMaxListeners(0, gone.signal);
      const store = confinedStore(runtime.store, {
        workspace,
        quotas: () => object().spec.quotas,
        gone: gone.signal,
      });
      const member = { ...record, store, gone: gone.signal };
      this.#present.set(workspace, { member, leave: () => (this.#present.delete(workspace), gone.abort()) });
      return member;
    });
  }

  async #review(workspace: string): Promise<Result> {
    const { runtime, vault, operator, object, keep } = this.#options;
    const found = await this.#find(workspace);
    if (!found) return;
    const record = recordOf(found);
    if (record.standing === 'Active') {
      await this.#write(record);
      const refused = await expectAdmitted(operator, object(), record.did).catch((error: unknown) => error);
      // A lookup that fails shuts nobody out.
      if (!hasReason(refused, 'NotAdmitted')) return { after: REVIEW_INTERVAL };
      await this.#shutOut(record, 'NotAdmitted');
    }
    await this.#endAccess(workspace);
    await writesSettled(workspace);
    const emptied = record.standing === 'Removed';
    // The sign-in is kept until then, since a release is a record in the member's repo.
    if (!(await evict(runtime.store, workspace, { emptied }))) {
      const attempt = this.#evictions.get(workspace) ?? 0;
      this.#evictions.set(workspace, attempt + 1);
      return { after: backoff(attempt, SECOND / 4, MINUTE) };
    }
    this.#evictions.delete(workspace);
    await keep(record);
    if (!emptied) return;
    await runtime.store.delete(Requester, found.metadata);
    const { cache } = this.#controller;
    if (!(await cache.until(() => !cache.get(found.metadata), MINUTE))) return { after: SECOND };
    const secrets = vault.workspace(workspace);
    for (const path of new Set((await secrets.list()).map((each) => each.path))) await secrets.remove(path);
  }

  async #shutOut(record: MemberRecord, standing: Standing): Promise<void> {
    await this.#write({ ...record, standing: record.standing === 'Removed' ? 'Removed' : standing });
    this.#evictions.delete(record.workspace);
    await this.#endAccess(record.workspace);
  }

  async #endAccess(workspace: string): Promise<void> {
    const secrets = this.#options.vault.workspace(workspace);
    this.#present.get(workspace)?.leave();
    await forgetSessions(secrets);
    await forgetKubeconfigs(secrets);
  }

  #find(workspace: string): Promise<Requester | undefined> {
    return this.#options.runtime.store.get(Requester, keyIn(workspace));
  }

  /** Resolves once the cache has it too. */
  async #write(record: MemberRecord): Promise<void> {
    const { runtime, requesterSpec, object } = this.#options;
    const { did, handle, signedInAt, standing, workspace, pdsUrl } = record;
    const annotations = {
      [MARKS.did]: did,
      ...(handle && { [MARKS.handle]: handle }),
      [MARKS.signedInAt]: signedInAt,
      [MARKS.standing]: standing,
    };
    const metadata = { ...keyIn(workspace), labels: { [GATEWAY_LABEL]: this.#label }, annotations };
    const draft = { metadata, spec: { ...requesterSpec(record), quotas: object().spec.quotas } } as never;
    await runtime.store.apply(Requester, draft, { ...WRITE, force: true });
    const { cache } = this.#controller;
    await cache.until(
      () => cache.get(metadata)?.metadata.annotations?.[MARKS.signedInAt] === signedInAt,
      MINUTE,
    );
    Object.assign(this.#present.get(workspace)?.member ?? {}, { handle, pdsUrl });
  }
}
