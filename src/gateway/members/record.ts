import type { Identity } from '../../atproto/identify.ts';
import { TenderError } from '../../host/errors.ts';
import { shortHash } from '../../host/hash.ts';
import type { Key } from '../../kinds/kind.ts';
import type { Standing } from '../../kinds/member.ts';
import { GROUP } from '../../kinds/names.ts';
import type { Requester } from '../../kinds/parties.ts';

// A member is stored as the Requester that acts for it. No member can read or write that kind.

const mark = (name: string) => `tender.${GROUP}/${name}`;

/** Names the gateway, by a hash of its key. */
export const GATEWAY_LABEL = mark('gateway');
export const MARKS = {
  did: mark('did'),
  handle: mark('handle'),
  signedInAt: mark('signed-in-at'),
  standing: mark('standing'),
};

export interface MemberRecord extends Identity {
  workspace: string;
  signedInAt: string;
  standing: Standing;
}

export function keyOf(did: string): Key {
  return keyIn(`member-${shortHash(did, 32)}`);
}

export function keyIn(workspace: string): Key {
  return { namespace: workspace, name: 'member' };
}

export function recordOf({ metadata, spec }: Requester): MemberRecord {
  const marks = metadata.annotations ?? {};
  return {
    did: marks[MARKS.did] ?? '',
    handle: marks[MARKS.handle],
    pdsUrl: 'url' in spec.pdsRef ? spec.pdsRef.url : '',
    workspace: metadata.namespace,
    signedInAt: marks[MARKS.signedInAt] ?? '',
    standing: metadata.deletionTimestamp ? 'Removed' : (marks[MARKS.standing] as Standing),
  };
}

/** Why someone is not served. Without a standing, they have never signed in. */
export function refusal(who: string, url: string, standing?: Standing): TenderError {
  if (standing === 'NotAdmitted' || standing === 'Removed') {
    return new TenderError('NotAdmitted', `${who} is no longer admitted at this gateway`, {
      next: `Ask its operator to let you in, and then sign in at ${url}`,
    });
  }
  const next = `Sign in at ${url}`;
  return standing
    ? new TenderError('IdentityRevoked', `the gateway's right to act for ${who} was revoked`, { next })
    : new TenderError('SignInNeeded', `${who} has not signed in at this gateway`, { next });
}
