/** What one end of a tunnel signs. It holds for one TLS session, one direction and one peer. */
export interface Challenge {
  /** The TLS exporter value of RFC 9266, in hex. Whoever terminates TLS in the middle gets two different ones. */
  binding: string;
  /** The signer's. */
  role: 'client' | 'server';
  /** The DID that the signer believes it is talking to. */
  peer: string;
}

/** How the ends of a tunnel show who they are. */
export interface TunnelIdentity {
  readonly did: string;
  /** Returns JSON. */
  prove(challenge: Challenge): Promise<unknown>;
  /** Rejects unless `did` made `proof` for this very challenge. */
  verify(did: string, challenge: Challenge, proof: unknown): Promise<void>;
}
