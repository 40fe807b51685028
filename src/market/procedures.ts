import type { InferInput } from '@atcute/lexicons/validations';
import * as lexicon from './generated/index.ts';
import { NSID } from './nsid.ts';
import type { Plain } from './shapes.ts';

/** Each procedure announces one record, and names it in two fields of its body. */
export const procedures = {
  [NSID.submitRfp]: {
    schema: lexicon.ComPublicdomainrelayTempMarketSubmitRfp.mainSchema,
    announces: { collection: NSID.rfp, uri: 'rfpUri', cid: 'rfpCid' },
  },
  [NSID.submitBid]: {
    schema: lexicon.ComPublicdomainrelayTempMarketSubmitBid.mainSchema,
    announces: { collection: NSID.bid, uri: 'uri', cid: 'cid' },
  },
  [NSID.submitAccept]: {
    schema: lexicon.ComPublicdomainrelayTempMarketSubmitAccept.mainSchema,
    announces: { collection: NSID.accept, uri: 'acceptUri', cid: 'acceptCid' },
  },
  [NSID.submitEvent]: {
    schema: lexicon.ComPublicdomainrelayTempMarketSubmitEvent.mainSchema,
    announces: { collection: NSID.event, uri: 'uri', cid: 'cid' },
  },
};

/** The one procedure that announces no record of its own. */
export const renewLeasesSchema = lexicon.ComPublicdomainrelayTempMarketRenewLeases.mainSchema;
export type Renewals = Plain<InferInput<typeof renewLeasesSchema.input.schema>>;

export type Procedure = keyof typeof procedures;
export type Output<P extends Procedure> = Plain<
  InferInput<(typeof procedures)[P]['schema']['output']['schema']>
>;

/** Why a bidder will not bid. */
export type Declined = NonNullable<Output<typeof NSID.submitRfp>['declined']>;

/** The ids under which a DID document may list a party's endpoints. */
export const SERVICE_IDS = { market: 'pdr_temp_market', events: 'pdr_temp_compute_event' } as const;
