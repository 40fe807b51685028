import { randomBytes } from 'node:crypto';
import { Hono } from 'hono';
import { readJson } from '../../apiserver/body.ts';
import type { StoredRecord } from '../../atproto/records.ts';
import { Cache } from '../../control/cache.ts';
import { SECOND, timestamp } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import { ComputeContract, type ContractSpecInput } from '../../kinds/compute-contract.ts';
import type { Chain } from '../../kinds/console.ts';
import { isFinished, isOver } from '../../kinds/contract-phase.ts';
import { seconds } from '../../kinds/fields.ts';
import { extensionTo } from '../../kinds/lease-terms.ts';
import { rentalFaults } from '../../manifests/rentals.ts';
import { auditChain } from '../../market/audit.ts';
import type { Premises } from '../context.ts';
import type { Admitted, Caller } from './caller.ts';
import { askDaemon, pathIn } from './daemon-api.ts';
import { AS_USER, forPage, objectOf } from './objects.ts';

const DELETION_TIME = 10 * SECOND;

/** The store checks the spec. */
const rental = z.strictObject({ name: z.string().optional(), spec: z.looseObject({}).default({}) });
const extension = z.strictObject({ ttlSeconds: seconds });

export function contractRoutes(premises: Premises) {
  const { runtime } = premises;

  /** The name of a finished contract can be used again. */
  async function makeWay({ store, workspace: namespace }: Caller, name: string): Promise<void> {
    const other = await store.get(ComputeContract, { namespace, name });
    if (!other) return;
    if (!isOver(other)) {
      const message = `the name "${name}" is taken by a contract that is ${other.status.phase}`;
      throw new TenderError('AlreadyExists', message, { next: 'Release that one, or pick another name.' });
    }
    await store.delete(ComputeContract, other.metadata, { uid: other.metadata.uid });
    const cache = new Cache({ ...runtime, store }, ComputeContract, { namespace, name });
    await cache.start();
    await cache.until(() => !cache.get(other.metadata), DELETION_TIME);
    cache.stop();
  }

  return new Hono<Admitted>()
    .post('/contracts', async (c) => {
      const { store, workspace } = c.var.caller;
      const { name, spec } = await readJson(c, rental);
      const random = `web-${randomBytes(3).toString('hex')}`;
      const draft = {
        metadata: { namespace: workspace, name: name || random },
        spec: spec as ContractSpecInput,
      };
      // Under a free name, so that a wish which is refused costs no finished contract its history.
      const trial = { ...draft, metadata: { ...draft.metadata, name: random } };
      const [fault] = rentalFaults(
        (await store.create(ComputeContract, trial, { ...AS_USER, dryRun: true })).spec,
      );
      if (fault) throw new TenderError('Invalid', `the user data: ${fault.message}`, { next: fault.hint });
      await makeWay(c.var.caller, draft.metadata.name);
      return c.json(forPage(await store.create(ComputeContract, draft, AS_USER)), 201);
    })
    .post('/contracts/:name/release', async (c) => {
      const contract = await objectOf(c.var.caller, ComputeContract, c.req.param('name'), c.req.query('uid'));
      if (isFinished(contract)) return c.json(forPage(contract));
      const patch = {
        metadata: { uid: contract.metadata.uid },
        spec: {
          release: true,
          releaseRequestedAt: timestamp(runtime.clock.now()),
          ...(c.req.query('force') === 'true' && { abandon: true }),
        },
      };
      return c.json(
        forPage(await c.var.caller.store.patch(ComputeContract, contract.metadata, patch, AS_USER)),
      );
    })
    .post('/contracts/:name/extend', async (c) => {
      const contract = await objectOf(c.var.caller, ComputeContract, c.req.param('name'), c.req.query('uid'));
      const { ttlSeconds } = await readJson(c, extension);
      const { metadata, status } = contract;
      if (status.phase !== 'Held')
        throw new TenderError(
          'Conflict',
          `"${metadata.name}" is ${status.phase}, and only a held machine can be extended`,
        );
      const spec = { extendTo: extensionTo(contract, ttlSeconds, runtime.clock.now()) };
      const patch = { metadata: { uid: metadata.uid }, spec };
      return c.json(forPage(await c.var.caller.store.patch(ComputeContract, metadata, patch, AS_USER)));
    })
    .get('/contracts/:name/chain', async (c) => {
      const { namespace, name } = (await objectOf(c.var.caller, ComputeContract, c.req.param('name')))
        .metadata;
      const records = await askDaemon<StoredRecord[]>(
        premises,
        pathIn(namespace, 'contracts', name, 'records'),
      );
      const { bindings } = (await premises.requesterOf(namespace)).party;
      const report = await auditChain(records, { bindings });
      const judged = records.map((record, index) => ({
        ok: false,
        checked: [],
        ...record,
        ...report.records[index],
      }));
      return c.json({ ...report, records: judged } satisfies Chain);
    });
}
