import { isWork, type Pod, type PodDisruptionBudget } from './kubernetes.ts';
import { selects } from './scaler/selectors.ts';

const DO_NOT_DISRUPT = 'karpenter.sh/do-not-disrupt';
const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict';

/** Why a pod keeps its node, if it does, as words that follow its name. One that is already ending keeps nothing. */
export function whyProtected(pod: Pod): string | undefined {
  const { annotations = {}, ownerReferences = [], deletionTimestamp } = pod.metadata;
  if (!isWork(pod) || deletionTimestamp) return undefined;
  if (annotations[DO_NOT_DISRUPT] === 'true') return `has ${DO_NOT_DISRUPT}: "true"`;
  if (annotations[SAFE_TO_EVICT] === 'false') return `has ${SAFE_TO_EVICT}: "false"`;
  if (annotations[SAFE_TO_EVICT] === 'true') return undefined;
  const owner = ownerReferences.find(({ controller }) => controller);
  if (!owner) return 'has no controller to make it again';
  return owner.kind === 'Job' ? `runs the Job ${owner.name}` : undefined;
}

/** The budgets that cover a pod. Kubernetes evicts no pod that has more than one. */
export function budgetsOf({ metadata }: Pod, budgets: readonly PodDisruptionBudget[]): PodDisruptionBudget[] {
  return budgets.filter(
    ({ metadata: { namespace }, spec: { selector } }) =>
      namespace === metadata.namespace && selector && selects(selector, metadata.labels ?? {}),
  );
}
