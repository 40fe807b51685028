import { Hono } from 'hono';
import { readBody } from '../../apiserver/body.ts';
import { createAccount } from '../../atproto/account.ts';
import type { Runtime } from '../../control/runtime.ts';
import { recordOf } from '../../gateway/members/record.ts';
import { hasReason, TenderError } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { isFinished } from '../../kinds/contract-phase.ts';
import { GatewayAPI } from '../../kinds/gateway.ts';
import type { Admission, MemberSummary } from '../../kinds/member.ts';
import { DEFAULT_WORKSPACE, DNS_LABEL_PATTERN, GROUP } from '../../kinds/names.ts';
import type { Requester } from '../../kinds/parties.ts';
import { removeVouch, vouch } from '../../market/vouch.ts';
import { retryOnConflict, UNARCHIVED } from '../../store/store.ts';
import type { Vault } from '../../vault/vault.ts';
import { newToken } from '../accounts.ts';
import type { Components } from '../components.ts';
import type { GatewayInstance } from '../gateway-service.ts';
import { pdsSecretsPath } from '../server-options.ts';
import { didOf } from './who.ts';

/** The handles that a home's own Pds gives out. */
const HANDLE_SUFFIX = '.tender.test';

const Who = z.strictObject({ who: z.string().max(2200) });

/** What `tender members` calls. */
export function memberRoutes({ store }: Runtime, vault: Vault, components: Components): Hono {
  function gatewayIn(workspace = ''): GatewayInstance {
    const [running] = components.gateway.running(workspace);
    if (running) return running.instance;
    throw new TenderError('NoGateway', 'no gateway is running', {
      next: 'Start one with: tender up --profile gateway',
    });
  }

  async function summaryOf(requester: Requester): Promise<MemberSummary> {
    const { pdsUrl: _, ...record } = recordOf(requester);
    const where = { namespace: record.workspace };
    return {
      ...record,
      machines: (await store.list(ComputeContract, { ...UNARCHIVED, ...where })).items.filter(
        (each) => !isFinished(each),
      ).length,
      clusters: (await store.list(Cluster, where)).items.length,
      trouble: record.standing === 'Active' ? requester.status.message : undefined,
    };
  }

  /** For a name alone, an account on the Pds that this home runs. */
  async function newAccount({ operator }: GatewayInstance, name: string) {
    const { pdsUrl } = operator.account.route;
    const pds = (await components.list()).find(
      ({ kind, status }) => kind === 'Pds' && status.endpoint === pdsUrl,
    );
    const path = pds && pdsSecretsPath(pds.metadata.name);
    const inviteCode = path && (await vault.workspace(DEFAULT_WORKSPACE).get({ path, key: 'invite-code' }));
    if (!inviteCode) {
      throw new TenderError(
        'BadRequest',
        `"${name}" is no handle, and this home has no PDS to make an account on`,
        {
          next: 'Give the handle or DID of an account that exists, such as alice.example.com.',
        },
      );
    }
    const [handle, password] = [name + HANDLE_SUFFIX, newToken()];
    const did = await createAccount(operator.http, pdsUrl, { handle, password, inviteCode }).catch(
      (error: unknown) => {
        if (!hasReason(error, 'HandleNotAvailable')) throw error;
        throw new TenderError('AlreadyExists', `there is already an account ${handle}`, {
          next: `Choose another name. Or, to admit that account: tender members add ${handle}`,
        });
      },
    );
    return { did, handle, password };
  }

  function setRevoked({ gateway }: GatewayInstance, did: string, isRevoked: boolean): Promise<void> {
    return retryOnConflict(async () => {
      const { metadata, spec } = (await store.get(GatewayAPI, gateway.object.metadata)) ?? gateway.object;
      if (spec.revoked.includes(did) === isRevoked) return;
      const revoked = isRevoked ? [...spec.revoked, did] : spec.revoked.filter((each) => each !== did);
      const patch = { metadata: { resourceVersion: metadata.resourceVersion }, spec: { revoked } };
      const changed = await store.patch(GatewayAPI, metadata, patch, { manager: `${GROUP}/members` });
      await components.gateway.settled(changed);
    });
  }

  return new Hono()
    .get('/workspaces/:workspace/members', async (c) =>
      c.json({ items: await Promise.all(gatewayIn(c.req.param('workspace')).roster.list().map(summaryOf)) }),
    )
    .post('/workspaces/:workspace/members', async (c) => {
      const instance = gatewayIn(c.req.param('workspace'));
      const { who } = await readBody(c, Who);
      const account = DNS_LABEL_PATTERN.test(who)
        ? await newAccount(instance, who)
        : { did: await didOf(instance.operator, who), handle: who.startsWith('did:') ? undefined : who };
      await vouch(instance.operator, account.did);
      await setRevoked(instance, account.did, false);
      return c.json({ ...account, url: instance.gateway.url } satisfies Admission);
    })
    .delete('/workspaces/:workspace/members/:who', async (c) => {
      const instance = gatewayIn(c.req.param('workspace'));
      const { roster, operator } = instance;
      const who = c.req.param('who');
      const handle = DNS_LABEL_PATTERN.test(who) ? who + HANDLE_SUFFIX : who;
      // One whose handle no longer resolves must be removable too.
      const known = roster
        .list()
        .map(recordOf)
        .filter((each) => each.handle === handle);
      const did = known.length === 1 && known[0] ? known[0].did : await didOf(operator, handle);
      await setRevoked(instance, did, true);
      await roster.revoke(did, c.req.query('purge') ? 'Removed' : 'NotAdmitted');
      await removeVouch(operator, did);
      return c.json({ did });
    });
}
