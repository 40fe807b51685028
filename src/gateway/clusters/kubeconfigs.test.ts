import { describe, expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { draft, key, ME, testRuntime } from '../../../test/support/runtime.ts';
import { MINUTE } from '../../host/clock.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { LocalVault } from '../../vault/local-vault.ts';
import { targetOf } from './address.ts';
import { MAX_KUBECONFIGS, MemberKubeconfigs } from './kubeconfigs.ts';

async function setUp(address = { url: 'https://gateway.test' }) {
  const runtime = testRuntime();
  const vault = new LocalVault(runtime.dir);
  onTestFinished(() => vault.close());
  const of = (name, workspace = 'default') =>
    new MemberKubeconfigs({ runtime, vault, ...address }, { workspace }, name);
  await runtime.store.create(Cluster, draft('demo'), ME);
  const kubeconfigs = of('demo');
  async function issue(ttlSeconds) {
    const { id, kubeconfig } = await kubeconfigs.issue(ttlSeconds);
    const { clusters, users } = parse(kubeconfig);
    return { id, token: users[0].user.token, ...clusters[0].cluster };
  }
  return { ...runtime, vault, of, kubeconfigs, issue };
}

const opens = async (kubeconfigs, token, use = new AbortController()) =>
  !!(await kubeconfigs.open(token, use));

describe("a member's kubeconfig", () => {
  it('keeps its token out of an https address, and names a private authority', async () => {
    const { issue } = await setUp({ url: 'https://gateway.test', ca: 'PEM' });
    const { server, token, ...rest } = await issue(60);
    expect(server).toBe('https://gateway.test/k8s/default/demo');
    expect(atob(rest['certificate-authority-data'])).toBe('PEM');
    const path = `/k8s/default/demo:${token}/api?a=b`;
    expect(targetOf('https://gateway.test', path).token).toBeUndefined();
    expect(targetOf('http://127.0.0.1', path)).toEqual({ cluster: key('demo'), token, path: '/api?a=b' });
  });

  it.each(['http://gateway.test', 'http://127.0.0.1.gateway.test'])('is not issued for %s', async (url) => {
    const { kubeconfigs } = await setUp({ url });
    await expect(kubeconfigs.issue(60)).rejects.toThrow('has no TLS');
    expect(await kubeconfigs.list()).toEqual([]);
  });

  it('opens only the cluster that it was issued for, and is not stored', async () => {
    const { store, vault, of, kubeconfigs, issue } = await setUp();
    const { id, token } = await issue(60);
    await store.create(Cluster, draft('other'), ME);
    await store.create(Cluster, draft('demo', {}, { namespace: 'theirs' }), ME);
    expect(await opens(kubeconfigs, token)).toBe(true);
    for (const wrong of [id, `${token}x`, '../ca', '']) expect(await opens(kubeconfigs, wrong)).toBe(false);
    for (const other of [of('other'), of('demo', 'theirs'), of('none')])
      expect(await opens(other, token)).toBe(false);
    const [place] = await vault.workspace('default').list();
    expect(await vault.workspace('default').get(place)).not.toContain(token.split('.')[1]);

    await store.delete(Cluster, key('demo'));
    await store.create(Cluster, draft('demo'), ME);
    expect(await opens(kubeconfigs, token)).toBe(false);
  });

  it('ends what it has open when it expires or is revoked', async () => {
    const { clock, kubeconfigs, issue } = await setUp();
    const [brief, lasting] = [await issue(60), await issue(undefined)];
    const uses = [new AbortController(), new AbortController()];
    const cut = () => uses.map(({ signal }) => signal.aborted);
    await opens(kubeconfigs, brief.token, uses[0]);
    await opens(kubeconfigs, lasting.token, uses[1]);
    await clock.advance(MINUTE - 1);
    expect(cut()).toEqual([false, false]);
    await clock.advance(1);
    expect([...cut(), await opens(kubeconfigs, brief.token)]).toEqual([true, false, false]);
    expect(await kubeconfigs.list()).toMatchObject([{ id: lasting.id, expiresAt: undefined }]);
    await kubeconfigs.revoke(lasting.id);
    expect([...cut(), await opens(kubeconfigs, lasting.token)]).toEqual([true, true, false]);
    await expect(kubeconfigs.revoke(lasting.id)).rejects.toMatchObject({ reason: 'NotFound' });
  });

  it('is one of a limited number', async () => {
    const { kubeconfigs, issue } = await setUp();
    await Promise.all(Array.from({ length: MAX_KUBECONFIGS }, () => issue(60)));
    await expect(issue(60)).rejects.toThrow(`has ${MAX_KUBECONFIGS} kubeconfigs`);
    await kubeconfigs.revokeAll();
    expect(await kubeconfigs.list()).toEqual([]);
  });
});
