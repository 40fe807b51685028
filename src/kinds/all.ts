import { Bid } from './bid.ts';
import { ComputeContract } from './compute-contract.ts';
import { ComputeVM } from './compute-vm.ts';
import { Event } from './event.ts';
import type { Kind } from './kind.ts';
import { NamespaceVM } from './machine.ts';
import { Pds, Plc, Relay } from './network.ts';
import { Bidder, GuestControlPlane, Requester } from './parties.ts';
import { StateSync } from './state-sync.ts';

export const KINDS: readonly Kind[] = [
  ComputeContract,
  Bid,
  ComputeVM,
  NamespaceVM,
  StateSync,
  Requester,
  Bidder,
  GuestControlPlane,
  Plc,
  Pds,
  Relay,
  Event,
];
