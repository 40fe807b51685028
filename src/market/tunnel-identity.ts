import { TenderError } from '../host/errors.ts';
import type { Challenge, TunnelIdentity } from '../net/tunnel/identity.ts';
import { attest, signersOf } from './attestation.ts';
import type { KeyBindings } from './key-bindings.ts';
import type { Party } from './party.ts';

/** Not an NSID, so that no collection can have it: a proof never passes for a record, nor a record for a proof. */
const PROOF_TYPE = 'tender-tunnel/v1#proof';

/** Proves a party's DID in a tunnel, with the key that signs its records. */
export function tunnelIdentity(party: Party): TunnelIdentity {
  return {
    did: party.did,
    prove: async (challenge) => (await attest(statement(challenge), party.did, party.key)).signatures,
    async verify(did, challenge, proof) {
      if (challenge.role === 'client') await party.gate.admit('tunnels', did);
      await tunnelVerifier(party.bindings)(did, challenge, proof);
    },
  };
}

export function tunnelVerifier(bindings: KeyBindings): TunnelIdentity['verify'] {
  return async (did, challenge, proof) => {
    const signers = await signersOf({ ...statement(challenge), signatures: proof }, did);
    if (await bindings.includesAny(did, signers)) return;
    throw new TenderError(
      'Unauthenticated',
      `the tunnel's ${challenge.role} did not prove that it is ${did}`,
      {
        next: 'Check its address. Something on the way may be intercepting the connection.',
      },
    );
  };
}

function statement({ binding, role, peer }: Challenge): object {
  return { $type: PROOF_TYPE, binding, role, peer };
}
