// What a private market's PDS, the daemon and the command say to each other about invitations.

const BASE = 'computer.socialweb.temp.invitation';

export const INVITATION_METHODS = {
  create: `${BASE}.create`,
  list: `${BASE}.list`,
  revoke: `${BASE}.revoke`,
  removeMember: `${BASE}.removeMember`,
  getAuthority: `${BASE}.getAuthority`,
  redeem: `${BASE}.redeem`,
} as const;

export const INVITATION_SECONDS = { usual: 3 * 86_400, longest: 30 * 86_400 };

/** For whom an invitation is. */
export const LABEL_PATTERN = /^[^\p{C}\s](?:[^\p{C}]{0,62}[^\p{C}\s])?$/u;

export const INVITATION_STATES = ['Open', 'Expired', 'Revoked', 'Joined', 'Removed'] as const;

export interface Invitation {
  id: string;
  label?: string | undefined;
  state: (typeof INVITATION_STATES)[number];
  inviter: string;
  /** The DID of whoever used it. */
  member?: string | undefined;
  createdAt: string;
  expiresAt: string;
}

export interface Joined {
  did: string;
  inviter: string;
}
