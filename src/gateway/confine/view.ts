// What a member may read.
import { Cluster } from '../../kinds/cluster.ts';
import { Event } from '../../kinds/event.ts';
import type { Kind, Resource } from '../../kinds/kind.ts';
import { Node, NodeClaim } from '../../kinds/node.ts';
import { WRITABLE } from '../writable.ts';

export const READABLE: Kind[] = [...WRITABLE, Node, NodeClaim, Event];

const HOST_TROUBLE = {
  message: 'its control plane does not run, and Tender keeps trying',
  next: "If this lasts, ask the gateway's operator, who can see why.",
};

/** Whether a member may know of the object. Events about its Requester name the operator's servers. */
export function isShown(object: Resource): boolean {
  if (object.kind !== Event.kind) return true;
  const { involvedObject, reason } = object as Event;
  if (involvedObject.kind === Cluster.kind && reason === 'Retrying') return false;
  return READABLE.some(({ kind }) => kind === involvedObject.kind);
}

/** The object, less what it says of the operator's host: a control plane's trouble quotes logs and names files. */
export function shown<T extends Resource>(object: T): T {
  if (object.kind !== Cluster.kind) return object;
  const { status } = object as Resource as Cluster;
  const ready = status.conditions?.find(({ type }) => type === 'Ready');
  if (status.phase !== 'Unavailable' || ready?.reason === 'Stopped') return object;
  const conditions = status.conditions?.map((each) =>
    each === ready ? { ...each, message: HOST_TROUBLE.message } : each,
  );
  return { ...object, status: { ...status, ...HOST_TROUBLE, conditions } };
}
