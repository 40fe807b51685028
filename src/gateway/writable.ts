import { Cluster } from '../kinds/cluster.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { type AnyInfra, EphemeralInfra, Infra } from '../kinds/infra.ts';
import type { Kind } from '../kinds/kind.ts';

/** What a person declares: the kinds that a member may write, and that have a `spec.expose`. */
export type Writable = ComputeContract | AnyInfra | Cluster;

export const WRITABLE: Kind<Writable>[] = [ComputeContract, Infra, EphemeralInfra, Cluster];

export const isContract = (object: Writable): object is ComputeContract =>
  object.kind === ComputeContract.kind;

export const isCluster = (object: Writable): object is Cluster => object.kind === Cluster.kind;
