import { Option } from 'commander';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { describeAbandoned } from '../kinds/contract-phase.ts';
import { commandIn } from './advice.ts';
import { note } from './output.ts';

export function forceOption(): Option {
  return new Option('--force', 'do not wait for a bidder that does not answer: its machine may still run');
}

export function warnOfAbandoned(contracts: ComputeContract[]): void {
  for (const contract of contracts) {
    const { namespace, name } = contract.metadata;
    const { message } = describeAbandoned(contract, Date.now());
    note(
      `warning: ${message}. The daemon keeps asking whenever it runs. See: ${commandIn(namespace, `why contract/${name}`)}`,
    );
  }
}
