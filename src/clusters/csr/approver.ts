import { Controller } from '../../control/controller.ts';
import { Cluster } from '../../kinds/cluster.ts';
import type { Key } from '../../kinds/kind.ts';
import { NodeClaim } from '../../kinds/node.ts';
import type { NodeContext } from '../context.ts';
import { idOf } from '../host/join-token.ts';
import { CertificateSigningRequest } from '../kubernetes.ts';
import { prepareNode } from '../marks.ts';
import { AS_TENDER, type TenantView } from '../tenant-view.ts';
import { nodeOf, objection, type Request, SIGNERS } from './verdict.ts';

/** Approves or denies each request for a kubelet's certificate. Those for other signers are the administrator's. */
export function csrApprover(
  { runtime, vault }: NodeContext,
  cluster: Key,
  view: TenantView,
): Controller<CertificateSigningRequest> {
  const { namespace } = cluster;

  async function judge(csr: CertificateSigningRequest): Promise<string | undefined> {
    const request = await readRequest(csr);
    if (!request) return 'it cannot be read';
    const found = await runtime.store.get(NodeClaim, { namespace, name: nodeOf(request) ?? '' });
    const claim = found?.spec.clusterRef.name === cluster.name ? found : undefined;
    const token = claim && (await vault.workspace(namespace).get(claim.spec.tokenRef));
    const fault = objection(request, claim, token && idOf(token));
    // With its first certificate the kubelet can register.
    if (!fault && claim?.status.phase === 'Joining' && request.signer === SIGNERS.client) {
      const { spec = {} } = (await runtime.store.get(Cluster, cluster)) ?? {};
      await prepareNode(view, claim.spec.nodeName, spec);
    }
    return fault;
  }

  return new Controller(view.runtime, CertificateSigningRequest, {
    name: 'csr',
    workers: 4,
    async reconcile(csr) {
      if (csr.status?.conditions?.length || !Object.values(SIGNERS).includes(csr.spec.signerName)) return;
      const fault = await judge(csr);
      const decision = fault
        ? { type: 'Denied', message: fault }
        : { type: 'Approved', message: 'its claim admits the node' };
      const status = { conditions: [{ ...decision, status: 'True', reason: 'TenderNodeClaim' }] };
      await view.tenant.store.update(
        CertificateSigningRequest,
        { ...csr, status },
        { ...AS_TENDER, subresource: 'approval' },
      );
    },
  });
}

async function readRequest({ spec }: CertificateSigningRequest): Promise<Request | undefined> {
  const { namesInRequest } = await import('../../vault/x509.ts');
  const names = namesInRequest(Buffer.from(spec.request, 'base64').toString());
  return names && { ...names, signer: spec.signerName, username: spec.username ?? '' };
}
