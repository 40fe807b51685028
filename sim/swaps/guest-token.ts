// In place of src/market/guest-token.ts: a token is its claims, unsigned.
import { XrpcError } from '../../src/atproto/xrpc.ts';

export const guestToken = ({ issuer, subject, audience }) => `Bearer ${issuer} ${subject} ${audience}`;

export async function verifyGuestToken(_party, authorization, grant) {
  if (authorization !== guestToken(grant)) throw new XrpcError(401, 'InvalidToken', "it is another guest's");
}
