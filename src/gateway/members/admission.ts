import { TenderError } from '../../host/errors.ts';
import type { GatewayAPI } from '../../kinds/gateway.ts';
import { NSID } from '../../market/nsid.ts';
import type { Party } from '../../market/party.ts';
import { configuredPolicy, evaluate } from '../../market/policies.ts';

/** Throws `NotAdmitted` if the operator will not have `did`, and `Unavailable` if that cannot be told at present. */
export async function expectAdmitted(operator: Party, { spec }: GatewayAPI, did: string, who = did) {
  const next = `Ask its operator to run: tender members add ${who}`;
  if (spec.revoked.includes(did))
    throw new TenderError('NotAdmitted', `this gateway's operator has shut ${who} out`, { next });
  const deal = { ours: operator.did, theirs: did, terms: NSID.freeTerms, cpus: 0 };
  const verdict = await evaluate(operator, [configuredPolicy(spec)], deal);
  if (verdict.allowed) return;
  if (verdict.failure) {
    throw new TenderError('Unavailable', `the gateway cannot tell at present whether ${who} is admitted`, {
      next: 'Try again in a minute.',
      cause: verdict.failure,
    });
  }
  const isOursToMend = verdict.missingVouches?.every(({ voucher }) => voucher === did);
  throw new TenderError('NotAdmitted', `this gateway does not admit ${who}: ${verdict.reason}`, {
    next: isOursToMend ? `Vouch for its operator, ${operator.did}, from your own account.` : next,
  });
}
