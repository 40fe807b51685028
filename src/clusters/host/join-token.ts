import { randomInt } from 'node:crypto';
import { Controller } from '../../control/controller.ts';
import { MINUTE, timestamp } from '../../host/clock.ts';
import type { Key } from '../../kinds/kind.ts';
import { GROUP } from '../../kinds/names.ts';
import { Node, NodeClaim } from '../../kinds/node.ts';
import { type Store, unlessExists } from '../../store/store.ts';
import type { Secrets } from '../../vault/vault.ts';
import { clusterKeyOf, type OfCluster } from '../context.ts';
import { Secret } from '../kubernetes.ts';
import { tokenRef } from '../names.ts';
import { AS_TENDER, type TenantView } from '../tenant-view.ts';

const NAMESPACE = 'kube-system';
/** On a token's Secret: the node that it is for. */
const NODE_LABEL = `infra.${GROUP}/node`;

export const idOf = (token: string) => token.slice(0, token.indexOf('.'));

const refOf = (node: OfCluster) => tokenRef(clusterKeyOf(node), node.metadata.name);
const keyOf = (token: string) => ({ namespace: NAMESPACE, name: `bootstrap-token-${idOf(token)}` });

/** A token that can do one thing: ask for a certificate, which Tender grants for this node's name alone. */
export async function issueToken(
  secrets: Secrets,
  view: TenantView,
  node: OfCluster,
  expiresAt: number,
): Promise<void> {
  const token = await secrets.ensure(refOf(node), () => `${randomText(6)}.${randomText(16)}`);
  const stringData = {
    'token-id': idOf(token),
    'token-secret': token.slice(token.indexOf('.') + 1),
    expiration: timestamp(expiresAt),
    'usage-bootstrap-authentication': 'true',
  };
  const metadata = { ...keyOf(token), labels: { [NODE_LABEL]: node.metadata.name } };
  const { store } = view.tenant;
  const secret = { metadata, type: 'bootstrap.kubernetes.io/token', stringData };
  const made = await store.create(Secret, secret, AS_TENDER).catch(unlessExists);
  if (!made) await store.patch(Secret, metadata, { stringData }, AS_TENDER);
}

/** Without its entry in the vault a token gets no certificate, so a cluster that is stopped can be tidied later. */
export async function revokeToken(
  secrets: Secrets,
  view: TenantView | undefined,
  node: OfCluster,
): Promise<void> {
  const token = await secrets.get(refOf(node));
  if (!token) return;
  await view?.tenant.store.delete(Secret, keyOf(token));
  await secrets.remove(refOf(node).path);
}

/**
 * Deletes the tokens that were revoked while the cluster was not serving, or just as it began to,
 * and those of nodes that were removed by force.
 */
export function tokenSweeper(
  ours: Store,
  secrets: Secrets,
  view: TenantView,
  cluster: Key,
): Controller<Secret> {
  return new Controller(view.runtime, Secret, {
    name: 'tokensweep',
    selector: { namespace: NAMESPACE, labels: NODE_LABEL },
    async reconcile({ metadata }) {
      const node = { namespace: cluster.namespace, name: metadata.labels?.[NODE_LABEL] ?? '' };
      const owner = (await ours.get(Node, node)) ?? (await ours.get(NodeClaim, node));
      const ref = tokenRef(cluster, node.name);
      const token = await secrets.get(ref);
      if (token && owner) return { after: MINUTE };
      // Another token is that of a namesake, made since we looked.
      if (token && keyOf(token).name === metadata.name) await secrets.remove(ref.path);
      await view.tenant.store.delete(Secret, metadata);
    },
  });
}

function randomText(length: number): string {
  return Array.from({ length }, () => randomInt(36).toString(36)).join('');
}
