import type { Hono } from 'hono';
import { xrpcApp } from '../atproto/xrpc-server.ts';
import type { Controller } from '../control/controller.ts';
import { SECOND } from '../host/clock.ts';
import type { Bid } from '../kinds/bid.ts';
import { usesCalls } from '../kinds/delivery.ts';
import { PREPARING } from '../kinds/names.ts';
import { NSID } from '../market/nsid.ts';
import { serveProcedure, serveRenewals } from '../market/serve.ts';
import type { BidderOptions } from './context.ts';
import { type Intake, refusal } from './intake.ts';
import type { LeaseIntake } from './lease-intake.ts';

/** How long a call waits for the verdict. After that it is only "queued", which the protocol allows. */
const PATIENCE = 5 * SECOND;

/** Each call goes to the intake. The controller decides, and the caller is told what it decided. */
export function bidderRoutes(
  options: BidderOptions,
  controller: Controller<Bid>,
  intake: Intake,
  renewals: LeaseIntake,
): Hono {
  const app = xrpcApp(options.runtime.log);
  if (!usesCalls(options.object.spec)) return app;

  /** The status, once the controller has seen this version of the Bid and moved it past `phases`. */
  async function verdict({ metadata }: Bid, ...phases: Bid['status']['phase'][]) {
    return controller.cache.until(() => {
      const status = controller.cache.get(metadata)?.status;
      return (
        (status?.observedGeneration ?? 0) >= metadata.generation &&
        status &&
        !phases.includes(status.phase) &&
        status
      );
    }, PATIENCE);
  }

  serveProcedure(app, options, NSID.submitRfp, async (rfp) => {
    const bid = await intake.rfp(rfp);
    const {
      phase,
      reason,
      message = '',
      next,
    } = bid.spec.accept ? bid.status : ((await verdict(bid, 'Pending')) ?? {});
    const kind = ['Full', 'OverCap', 'Busy', PREPARING].includes(reason ?? '') ? 'capacity' : 'unservable';
    const declined = phase === 'Declined' ? { kind, reason: message, code: reason, next } : undefined;
    return { name: bid.metadata.name, phase: 'Deciding', declined };
  });

  serveProcedure(app, options, NSID.submitAccept, async (accept) => {
    const bid = await intake.accept(accept);
    const status =
      bid.status.finishedAt || bid.status.receipt ? bid.status : await verdict(bid, 'Offered', 'Reserved');
    if (status && !status.receipt) throw refusal(status);
    return { id: bid.metadata.name, ...status?.receipt };
  });

  serveProcedure(app, options, NSID.submitEvent, (event) => intake.event(event));
  serveRenewals(app, options, (asked, caller) => renewals.call(asked, caller));

  return app;
}
