import type { StrongRef } from '../atproto/records.ts';
import { shellWords } from '../host/shell.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import type { Explanation } from '../kinds/fields.ts';
import type { Key } from '../kinds/kind.ts';
import { MEMBER_WORKSPACE_PATTERN } from '../kinds/names.ts';
import { authorOf } from '../market/refs.ts';
import { acceptUri, rbacUri } from '../market/uris.ts';
import {
  type Grant,
  guestSubject,
  type Issuer,
  SECRETS_PATH,
  secretsAudience,
} from '../market/workload-identity.ts';
import { TUNNEL_PATH } from '../net/tunnel/wire.ts';
import { known } from './outcome.ts';

// What a contract with secrets asks of its guest, allows it, and makes of its failure. All of it is pure.

export function roleOf({ metadata, spec }: ComputeContract): string {
  return spec.vmName ?? metadata.name;
}

type Source = [url: string, audience: string];

/** A gateway's members share one origin, and a bidder passes on no other path, so the name says whose it is. */
export function memberMark({ namespace }: Key): string {
  return MEMBER_WORKSPACE_PATTERN.test(namespace) ? `${namespace}.` : '';
}

export function secretsSource(contract: ComputeContract, url: string): Source {
  return [url + SECRETS_PATH + memberMark(contract.metadata) + contract.metadata.name, audienceOf(contract)];
}

/** The first line that the guest runs. If it fails it ends the agent that runs it, so that no other user data starts. */
export function fetchCommand(source: Source): string {
  return `${shellWords('tender-guest', 'secrets', ...source)} || { kill -9 $PPID; exit 1; }`;
}

export function grantFor(contract: ComputeContract, bid: StrongRef, issuer: Issuer, url: string): Grant {
  const { requesterDid: requester, rfp } = known(contract, 'rfp');
  return {
    uri: rbacUri({ uri: acceptUri(requester, contract.metadata.name, rfp, bid) }),
    issuer: issuer.uri,
    subject: guestSubject({ bidder: authorOf(bid), requester, role: roleOf(contract) }),
    audience: audienceOf(contract),
    tunnel: issuer.tunnels
      ? url + (memberMark(contract.metadata) && `/members/${contract.metadata.namespace}`) + TUNNEL_PATH
      : undefined,
  };
}

/** Why a guest that is done booting, for better or worse, is without its secrets. Undefined if it has them. */
export function lackOfSecrets(
  { spec, status }: ComputeContract,
  warnings: string[] = [],
): Explanation | undefined {
  if (status.secretsError) {
    return {
      reason: 'SecretsNotApplied',
      message: `the guest ${status.secretsError}`,
      next: 'Give a path where a file can be written, such as one under /root.',
    };
  }
  if (!spec.secretsRef || status.secretsFetchedAt) return undefined;
  return {
    reason: 'SecretsNotFetched',
    message: ['the guest did not fetch its secrets', ...warnings].join('; '),
    next: "Check that the secret is set (tender secret list), and that the allowedHosts of the Requester and of the bidder's GuestControlPlane let each reach the other.",
  };
}

function audienceOf(contract: ComputeContract): string {
  return secretsAudience(known(contract).requesterDid, contract.metadata.uid);
}
