import { Bid } from './bid.ts';
import { Cluster } from './cluster.ts';
import { ComputeContract } from './compute-contract.ts';
import { ComputeVM } from './compute-vm.ts';
import { Event } from './event.ts';
import { GatewayAPI } from './gateway.ts';
import { EphemeralInfra, Infra } from './infra.ts';
import { DispatcherTLS, Exposure, IngressProxy } from './ingress.ts';
import type { Kind } from './kind.ts';
import { DenoSandbox, FirecrackerVM, NamespaceVM, QemuVM } from './machine.ts';
import { Pds, Plc, Relay } from './network.ts';
import { ClusterLink, Node, NodeClaim } from './node.ts';
import { Bidder, GuestControlPlane, Requester } from './parties.ts';
import { SshServer } from './ssh-server.ts';
import { StateSync } from './state-sync.ts';

export const KINDS: readonly Kind[] = [
  ComputeContract,
  Infra,
  EphemeralInfra,
  Cluster,
  Node,
  NodeClaim,
  ClusterLink,
  Bid,
  ComputeVM,
  FirecrackerVM,
  QemuVM,
  NamespaceVM,
  DenoSandbox,
  StateSync,
  Requester,
  Bidder,
  GuestControlPlane,
  Plc,
  Pds,
  Relay,
  IngressProxy,
  DispatcherTLS,
  Exposure,
  GatewayAPI,
  SshServer,
  Event,
];
