import { timestamp } from '../../host/clock.ts';
import { keyText } from '../../kinds/kind.ts';
import type { Drain } from '../../kinds/node.ts';
import type { Pod, PodDisruptionBudget } from '../kubernetes.ts';
import { budgetsOf } from '../protection.ts';
import { isOptional, type Stay } from './plan.ts';

// No message holds a countdown, so that one wait makes one write.

const MAX_NAMED = 3;

const nameOf = ({ metadata }: Pod) => `pod ${keyText(metadata)}`;

function some(phrases: string[], separator: string): string {
  const more = phrases.length - MAX_NAMED;
  return (
    phrases.toSorted().slice(0, MAX_NAMED).join(separator) + (more > 0 ? `${separator}and ${more} more` : '')
  );
}

export const describeStays = (stays: Stay[]) =>
  some(
    stays.map(({ pod, why }) => `${nameOf(pod)} ${why}`),
    '; ',
  );

export const describeEnding = (pods: Pod[]) => `waiting for ${some(pods.map(nameOf), ', ')} to end`;

/** The server does not name the budget in its refusal. */
export function describeRefusal(pod: Pod, refusal: string, all: readonly PodDisruptionBudget[]): string {
  const budgets = budgetsOf(pod, all);
  const names = budgets.map(({ metadata }) => metadata.name).toSorted();
  if (budgets.length > 1)
    return `has more than one PodDisruptionBudget (${names.join(', ')}), and Kubernetes evicts no such pod`;
  if (budgets.length === 0 || !refusal.includes('disruption budget')) return `cannot be evicted: ${refusal}`;
  const { currentHealthy = 0, desiredHealthy = 0 } = budgets[0]?.status ?? {};
  return `is held by the PodDisruptionBudget ${names[0]} (healthy pods: ${currentHealthy}, needed: ${desiredHealthy})`;
}

/** What a person can do about pods that stay, and what happens otherwise. */
export function adviceOn(node: string, { reason }: Drain, expiresAt: number | undefined): string {
  if (isOptional(reason)) return 'Add replicas or relax the budget. Otherwise the node is kept.';
  const end = expiresAt
    ? ` What is left is ended shortly before the contract is, at ${timestamp(expiresAt)}.`
    : '';
  return `Let the pod finish, relax its budget, or delete it.${end} To end the machine now: tender delete nodeclaim ${node}`;
}
