import type { Context, Hono } from 'hono';
import { readBody, readParams, xrpcApp } from '../../atproto/xrpc-server.ts';
import { XrpcError } from '../../atproto/xrpc.ts';
import { hasReason } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import { exposed } from '../../kinds/address.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { did, name } from '../../kinds/fields.ts';
import { GROUP } from '../../kinds/names.ts';
import { type KubernetesClient, statusOf } from '../../store/kubernetes-client.ts';
import type { Gateway, Member } from '../context.ts';
import { Addresses } from '../expose/addresses.ts';
import { baseOf, noDomain } from '../expose/names.ts';
import { ApplyInput, applyServerSide } from './apply.ts';
import type { Authenticate } from './callers.ts';
import { getJob, JobParams } from './job.ts';
import { MemberKubeconfigs } from './kubeconfigs.ts';
import { METHODS } from './nsid.ts';
import { Places } from './places.ts';
import { refusalOf } from './refusals.ts';
import { phaseOf, refuseIfDraining, unavailable, viewOf } from './state.ts';
import type { Tenants } from './tenants.ts';

const WRITE = { manager: `${GROUP}/gateway` };
/** Each may hold megabytes of its API server's reply. */
const MAX_KUBERNETES_CALLS = 16;

const Named = z.object({ name });

const KubeconfigWish = Named.extend({
  ttlSeconds: z.int().min(60).max(86_400).optional(),
  noExpiry: z.boolean().default(false),
}).refine(({ ttlSeconds, noExpiry }) => !(ttlSeconds && noExpiry), 'give ttlSeconds or noExpiry, not both');

/** Every method but the subscription. */
export function clusterMethods(gateway: Gateway, authenticate: Authenticate, tenants: Tenants): Hono {
  const { log } = gateway.runtime;
  const app = xrpcApp(log);
  const places = new Places(MAX_KUBERNETES_CALLS, 'calls');

  const serve =
    (verb: 'GET' | 'POST', read: <T>(c: Context, schema: z.ZodType<T>) => T | Promise<T>) =>
    <T>(nsid: string, schema: z.ZodType<T>, handle: (member: Member, input: T) => Promise<object>) =>
      app.all(`/xrpc/${nsid}`, async (c) => {
        try {
          if (c.req.method !== verb)
            throw new XrpcError(405, 'InvalidRequest', `call this method with ${verb}`);
          const member = await authenticate(c.req.header('authorization'), nsid);
          const input = await read(c, schema);
          // A body can be held back for minutes, until after a revocation.
          if (member.gone.aborted) throw new XrpcError(403, 'IdentityRevoked', 'this access has ended');
          return c.json(await handle(member, input), 200, { 'cache-control': 'no-store' });
        } catch (error) {
          return refusalOf(error, log).response();
        }
      });
  const [query, procedure] = [serve('GET', readParams), serve('POST', readBody)];

  const kubeconfigsOf = (member: Member, { metadata }: Cluster) =>
    new MemberKubeconfigs(gateway, member, metadata.name);

  async function inKubernetes<T>(
    member: Member,
    called: string,
    work: (client: KubernetesClient) => Promise<T>,
  ) {
    const [cluster, use] = [await clusterOf(member, called), new AbortController()];
    places.take(member, use);
    try {
      return await tenants.using(member, cluster, use, work);
    } catch (error) {
      const { code, message = '' } = statusOf(error);
      if (error instanceof XrpcError) throw error;
      if (hasReason(error, 'Unreachable')) throw unavailable(cluster, error);
      if (hasReason(error, 'TooLarge')) throw new XrpcError(502, 'KubernetesError', error.message);
      throw typeof code === 'number'
        ? new XrpcError(code >= 400 && code < 600 ? code : 502, 'KubernetesError', message)
        : error;
    } finally {
      use.abort();
    }
  }

  procedure(METHODS.kubectlApplyServerSide, ApplyInput.extend({ cluster: name }), (member, input) =>
    inKubernetes(member, input.cluster, (client) => applyServerSide(client, input)),
  );
  query(METHODS.getJob, JobParams.extend({ cluster: name }), (member, params) =>
    inKubernetes(member, params.cluster, (client) => getJob(client, params)),
  );

  procedure(
    METHODS.createCluster,
    Named.extend({ spec: z.looseObject({}).optional() }),
    async (member, input) => ({
      phase: phaseOf(await create(member, input.name, input.spec)),
    }),
  );
  procedure(METHODS.controlPlaneUp, Named, async (member, input) => ({
    phase: phaseOf(await change(member, input.name, { running: true })),
  }));
  procedure(METHODS.controlPlaneDown, Named, async (member, input) => ({
    phase: phaseOf(await change(member, input.name, { running: false })),
  }));
  procedure(METHODS.setPublishInfra, Named.extend({ publishInfra: z.boolean() }), async (member, input) => {
    const { spec } = await change(member, input.name, { publishInfra: input.publishInfra });
    return { publishInfra: spec.publishInfra };
  });
  procedure(METHODS.deleteCluster, Named, async (member, input) => {
    const { metadata } = await clusterOf(member, input.name);
    await member.store.delete(Cluster, metadata, { uid: metadata.uid });
    return { phase: 'Draining' };
  });
  query(METHODS.listClusters, z.object({}), async (member) => ({
    clusters: (await clustersOf(member)).map((cluster) => viewOf(gateway, cluster)),
  }));

  procedure(
    METHODS.getKubeconfig,
    KubeconfigWish,
    async (member, { ttlSeconds = 28_800, noExpiry, ...input }) => {
      const cluster = await clusterOf(member, input.name);
      refuseIfDraining(cluster);
      const issued = await kubeconfigsOf(member, cluster).issue(noExpiry ? undefined : ttlSeconds);
      return { ...issued, instance: cluster.metadata.uid };
    },
  );
  query(METHODS.listKubeconfigs, Named, async (member, input) => ({
    kubeconfigs: await kubeconfigsOf(member, await clusterOf(member, input.name)).list(),
  }));
  procedure(METHODS.revokeKubeconfig, Named.extend({ id: z.string().max(64) }), async (member, input) => {
    await kubeconfigsOf(member, await clusterOf(member, input.name)).revoke(input.id);
    return { id: input.id };
  });
  procedure(METHODS.revokeIdentity, z.object({ did, name: name.optional() }), async (member, input) => {
    if (input.did !== member.did)
      throw new XrpcError(
        403,
        'Forbidden',
        `only you have access to your clusters, so you can revoke only ${member.did}`,
      );
    const clusters = input.name ? [await clusterOf(member, input.name)] : await clustersOf(member);
    for (const cluster of clusters) await kubeconfigsOf(member, cluster).revokeAll();
    if (!input.name) await gateway.members.revoke(member.did);
    return { revoked: clusters.map(({ metadata }) => ({ name: metadata.name, state: 'Revoked' })) };
  });
  const addressesOf = (member: Member) => new Addresses(member, baseOf(gateway) ?? noDomain());
  procedure(METHODS.addAddress, exposed, (member, input) => addressesOf(member).add(input));
  query(METHODS.listAddresses, z.unknown(), async (member) => ({
    addresses: await addressesOf(member).list(),
  }));
  procedure(METHODS.removeAddress, exposed, async (member, input) => {
    await addressesOf(member).remove(input);
    return {};
  });

  return app;
}

async function clustersOf({ store, workspace }: Member): Promise<Cluster[]> {
  return (await store.list(Cluster, { namespace: workspace })).items;
}

async function clusterOf({ store, workspace }: Member, called: string): Promise<Cluster> {
  const cluster = await store.get(Cluster, { namespace: workspace, name: called });
  if (cluster) return cluster;
  throw new XrpcError(
    404,
    'ClusterNotFound',
    `you have no cluster "${called}": see listClusters, or call createCluster`,
  );
}

/** A call with no spec can be repeated, as after a lost reply. */
async function create(member: Member, called: string, spec: object | undefined): Promise<Cluster> {
  const metadata = { namespace: member.workspace, name: called };
  const found = await member.store.get(Cluster, metadata);
  if (found) refuseIfDraining(found);
  if (found && !spec) return found;
  if (found) throw new XrpcError(409, 'AlreadyExists', `you already have a cluster "${called}"`);
  return member.store.create(Cluster, { metadata, spec: { running: true, ...spec } }, WRITE);
}

async function change(member: Member, called: string, spec: Partial<Cluster['spec']>): Promise<Cluster> {
  const cluster = await clusterOf(member, called);
  refuseIfDraining(cluster);
  return member.store.patch(Cluster, cluster.metadata, { spec }, WRITE);
}
