import type { StrongRef } from '../atproto/records.ts';
import { yamlValue } from '../host/yaml.ts';
import * as z from '../host/zod.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import type { Policy } from './policies.ts';
import { invalid } from './refs.ts';
import type { Rfp } from './shapes.ts';

const MAX_POLICIES = 8;
const MAX_WORKFLOW_LENGTH = 16 * 1024;
const STOCK_ACTION = /^tangy\/policy-([a-z0-9-]{1,64})@v1$/;

/** No check has this name, so it denies. */
const UNRECOGNISED: Policy = { name: 'custom workflow' };

const PolicyRecord = z.object({
  $type: z.literal(NSID.policy),
  workflow: z.union([z.string().max(MAX_WORKFLOW_LENGTH), z.looseObject({})]),
  args: z.record(z.string(), z.string()).nullish(),
});

/** One job of one step. Anything more could change the answer in ways that we would not see. */
const StockWorkflow = z.object({
  jobs: z.strictObject({ evaluate: z.object({ steps: z.tuple([z.object({ uses: z.string() })]) }) }),
});

/** The policies that an RFP asks its bidders to apply. Their workflows are recognised, and never run. */
export async function attachedPolicies(party: Party, rfp: Rfp): Promise<Policy[]> {
  const { policies = [] } = rfp.value;
  if (policies.length > MAX_POLICIES) throw invalid(rfp, `has over ${MAX_POLICIES} policies`);
  return Promise.all(policies.map((ref) => recognise(party, ref)));
}

async function recognise(party: Party, ref: StrongRef): Promise<Policy> {
  const fetched = await party.repos.get(ref.uri);
  if (fetched?.cid !== ref.cid) throw invalid(ref, 'does not exist in the version that was named');
  const record = PolicyRecord.safeParse(fetched.value).data;
  const workflow = typeof record?.workflow === 'string' ? parseYaml(record.workflow) : record?.workflow;
  const [step] = StockWorkflow.safeParse(workflow).data?.jobs.evaluate.steps ?? [];
  const [, name] = STOCK_ACTION.exec(step?.uses ?? '') ?? [];
  return name ? { name, args: record?.args ?? {} } : UNRECOGNISED;
}

function parseYaml(text: string): unknown {
  try {
    return yamlValue(text);
  } catch {
    return undefined;
  }
}
