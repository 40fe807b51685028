import { nodeAddress } from '../../kinds/node-network.ts';
import type { NodeClaim } from '../../kinds/node.ts';
import { isAdmitted } from '../claims/phase.ts';

export const SIGNERS = {
  client: 'kubernetes.io/kube-apiserver-client-kubelet',
  serving: 'kubernetes.io/kubelet-serving',
};

const NODE_PREFIX = 'system:node:';

/** A request for a kubelet's certificate. */
export interface Request {
  signer: string;
  /** Who sent it, as the API server knows them. */
  username: string;
  commonNames: string[];
  organizations: string[];
  altNames: { type: string; value: string }[];
}

/** The node that a request is for, if it names just one. */
export function nodeOf({ commonNames: [name, ...others] }: Request): string | undefined {
  return others.length === 0 && name?.startsWith(NODE_PREFIX) ? name.slice(NODE_PREFIX.length) : undefined;
}

/**
 * Why a request must be denied, if it must. `claim` is that of the node which it names, and `tokenId` that of the
 * claim's token unless revoked. Kubernetes' own approver would let any token's holder become any node.
 */
export function objection(
  request: Request,
  claim: NodeClaim | undefined,
  tokenId: string | undefined,
): string | undefined {
  const { signer, username, organizations, altNames } = request;
  if (!claim || claim.spec.nodeName !== nodeOf(request)) return 'no claim has the node that it names';
  const { nodeName, slot } = claim.spec;
  if (!isAdmitted(claim)) return `the claim of ${nodeName} is not Joining or Running`;
  if (organizations.join('\n') !== 'system:nodes')
    return 'a node belongs to the group system:nodes, and to no other';

  const isItself = username === NODE_PREFIX + nodeName;
  if (signer === SIGNERS.serving) {
    const own = [`dns ${nodeName}`, `ip ${nodeAddress(slot)}`];
    if (!isItself) return `only ${nodeName} may ask for its serving certificate`;
    return altNames.every(({ type, value }) => own.includes(`${type} ${value}`))
      ? undefined
      : `it has a name or address that is not ${nodeName}'s`;
  }
  const holdsToken =
    tokenId !== undefined && username === `system:bootstrap:${tokenId}` && claim.status.phase === 'Joining';
  if (!isItself && !holdsToken) return `it comes neither from ${nodeName} nor from the holder of its token`;
  return altNames.length === 0 ? undefined : 'a client certificate has no other names';
}
