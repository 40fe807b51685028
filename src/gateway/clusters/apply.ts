import { invalidRequest, XrpcError } from '../../atproto/xrpc.ts';
import * as z from '../../host/zod.ts';
import { dnsLabel } from '../../kinds/fields.ts';
import { apiPath } from '../../kinds/names.ts';
import { type KubernetesClient, statusOf } from '../../store/kubernetes-client.ts';

/** Kinds differ in what they allow, as a ClusterRole does a colon. This is only what a path needs. */
export const objectName = z
  .string()
  .max(253)
  .regex(/^(?!\.\.?$)[^/%\p{C}]+$/u, 'expected a name with no "/" or "%"');

export const ApplyInput = z.object({
  manifest: z.looseObject({
    apiVersion: z
      .string()
      .max(317)
      .regex(/^([a-z0-9][a-z0-9.-]*\/)?[a-z0-9][a-z0-9-]*$/, 'expected one such as v1 or batch/v1'),
    kind: z
      .string()
      .regex(/^[A-Za-z][\w-]{0,62}$/, 'expected one such as Job')
      .refine((kind) => kind !== 'List', 'apply the items of a List one at a time'),
    metadata: z.looseObject({
      generateName: z.never('an apply needs a fixed name').optional(),
      name: objectName,
      namespace: dnsLabel.optional(),
    }),
  }),
  namespace: dnsLabel.optional(),
  name: objectName.optional(),
  fieldManager: z.string().min(1).max(128).default('socialweb-computer'),
  force: z.boolean().default(false),
  dryRun: z.boolean().default(false),
});

const Resources = z.object({
  resources: z.array(z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean() })),
});

interface Applied {
  metadata: { name: string; namespace?: string; uid?: string; resourceVersion?: string; generation?: number };
}

export async function applyServerSide(client: KubernetesClient, input: z.output<typeof ApplyInput>) {
  const { manifest, fieldManager, force, dryRun } = input;
  const { apiVersion, kind, metadata } = manifest;
  for (const field of ['name', 'namespace'] as const) {
    if (input[field] && metadata[field] && input[field] !== metadata[field])
      throw invalidRequest(`${field} is "${input[field]}", but the manifest says "${metadata[field]}"`);
  }

  const group = apiPath(apiVersion);
  const discovered = await client.json(group).catch((error: unknown) => {
    if (statusOf(error).code !== 404) throw error;
  });
  const resource = Resources.safeParse(discovered).data?.resources.find(
    (each) => each.kind === kind && !each.name.includes('/'),
  );
  if (!resource)
    throw new XrpcError(
      400,
      'KindNotFound',
      `the cluster has no ${kind} in ${apiVersion}: check both, or apply its CRD first`,
    );

  const namespace = resource.namespaced ? (metadata.namespace ?? input.namespace ?? 'default') : undefined;
  const steps = [...(namespace ? ['namespaces', namespace] : []), resource.name, metadata.name];
  const object = await client
    .json<Applied>(`${group}/${steps.map(encodeURIComponent).join('/')}`, {
      method: 'PATCH',
      contentType: 'application/apply-patch+yaml',
      query: { fieldManager, force, dryRun: dryRun ? 'All' : undefined },
      body: { ...manifest, metadata: { ...metadata, namespace } },
    })
    .catch((error: unknown) => {
      const { code, message, details } = statusOf(error);
      if (code !== 409 || !details?.causes?.length) throw error;
      throw new XrpcError(409, 'ApplyConflict', `${message}. To take the fields over, set force.`);
    });
  const { name, uid, resourceVersion, generation } = object.metadata;
  return { apiVersion, kind, namespace, name, uid, resourceVersion, generation, dryRun, object };
}
