/**
 * How an account stands at a gateway. All but `Active` shut it out, release its machines and stop its clusters.
 * `Removed` also deletes its clusters, and then all else that is kept of it.
 */
export type Standing = 'Active' | 'NotAdmitted' | 'Revoked' | 'Removed';

/** A row of `tender members`. */
export interface MemberSummary {
  did: string;
  handle?: string;
  workspace: string;
  standing: Standing;
  signedInAt: string;
  machines: number;
  clusters: number;
  /** What keeps its Requester from renting, such as a sign-in that has expired. */
  trouble?: string;
}

/** What `tender members add` has done. */
export interface Admission {
  did: string;
  handle?: string;
  /** Of an account that was made for the purpose. It is kept nowhere. */
  password?: string;
  url: string;
}
