import { Duplex } from 'node:stream';
import { SIGNERS } from '../../src/clusters/csr/verdict.ts';
import { CertificateSigningRequest, Secret, TenantNode } from '../../src/clusters/kubernetes.ts';
import { SECOND, timestamp } from '../../src/host/clock.ts';
import { allocatableOf } from '../../src/kinds/node-resources.ts';
import { GREETING } from '../../src/machines/mux/frames.ts';
import { certificateRequest } from './certificate-request.ts';

const WRITE = { manager: 'kubelet' };
const RETRY = 10 * SECOND;

/** The programs of one node guest. They reach the API server only over the link that the cluster dials. */
export class Kubelet {
  /** It reports that it is not Ready. */
  isSick = false;
  /** When the API server last had word of it. */
  heardAt = 0;
  #kubernetes;
  #dueAt;
  #link;
  #state = 'new';
  #requests = 0;

  /** `identity` is what the guest fetched. It does nothing before `startsAt`, as while it loads images. */
  constructor(kubernetes, guest, identity, startsAt) {
    this.#kubernetes = kubernetes;
    this.guest = guest;
    this.identity = identity;
    this.#dueAt = startsAt;
  }

  get isLinked() {
    if (this.#link && (this.guest.ended || !this.#link.works())) this.#link.stream.destroy();
    return this.#link?.stream.destroyed === false;
  }

  get isRegistered() {
    return this.#state === 'registered';
  }

  /** The cluster's end of a new link, which lasts while `works()`. It greets, and carries nothing. */
  link(works) {
    this.#link?.stream.destroy();
    const stream = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
    stream.push(GREETING);
    this.#link = { stream, works };
    this.#kubernetes.wake();
    return stream;
  }

  /** Takes its next step towards being a node. */
  async join(now) {
    if (this.isRegistered) return;
    if (now < this.#dueAt) return this.#kubernetes.wake(Math.min(RETRY, this.#dueAt - now));
    const { disk, world } = this.#kubernetes;
    const { name, token } = this.identity;
    const [id] = token.split('.');

    if (this.#state === 'new') {
      const { stringData: known } = disk.get(Secret, `bootstrap-token-${id}`, 'kube-system') ?? {};
      if (token !== `${id}.${known?.['token-secret']}` || now >= Date.parse(known.expiration)) {
        this.#dueAt = now + RETRY;
        return world.count('join refused: token');
      }
      const metadata = { namespace: '', name: `${name}-${++this.#requests}` };
      const username = `system:bootstrap:${id}`;
      const spec = { request: certificateRequest(name), signerName: SIGNERS.client, username };
      await disk.store.create(CertificateSigningRequest, { metadata, spec }, WRITE);
      this.#state = 'asked';
    } else if (this.#state === 'asked') {
      const { status } = disk.get(CertificateSigningRequest, `${name}-${this.#requests}`, '');
      const verdict = status?.conditions[0].type;
      if (verdict) this.#state = verdict === 'Approved' ? 'certified' : 'new';
      if (verdict !== 'Denied') return verdict && this.#kubernetes.wake();
      this.#dueAt = now + RETRY;
      world.count('join refused: certificate');
    } else {
      await this.#register(now);
    }
  }

  /** As the real one, it registers once: a node that is deleted later stays away. */
  async #register(now) {
    const { disk, world } = this.#kubernetes;
    const metadata = { namespace: '', name: this.identity.name };
    const { cpus, memBytes, diskBytes } = this.guest.spec;
    const room = allocatableOf({ cpus, mem: memBytes, disk: diskBytes });
    const allocatable = { cpu: `${room.cpu}m`, memory: `${room.mem}`, 'ephemeral-storage': `${room.disk}` };
    const conditions = [{ type: 'Ready', status: 'False', lastTransitionTime: timestamp(now) }];
    const status = { capacity: allocatable, allocatable, conditions };
    if (!disk.get(TenantNode, metadata.name, '')) await disk.store.create(TenantNode, { metadata }, WRITE);
    await disk.store.patch(TenantNode, metadata, { status }, { ...WRITE, subresource: 'status' });
    this.#state = 'registered';
    world.count('node joined');
  }
}
