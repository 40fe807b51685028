import { TenderError } from '../host/errors.ts';
import type { SandboxEnding } from '../kinds/sandbox.ts';
import { Api } from './api.ts';
import { type RentOptions, rentThrough } from './rent.ts';

type Shared = 'home' | 'workspace' | 'name' | 'signal' | 'onProgress';
type Limits = 'cpus' | 'mem' | 'disk' | 'net' | 'timeoutSeconds';
type Sellers = 'bidderDids' | 'denyBidderDids' | 'policy' | 'policyArgs';

export type SandboxOptions = Pick<RentOptions, Shared | Limits | Sellers>;

export interface SandboxResult extends SandboxEnding {
  stdout: string;
  stderr: string;
}

/**
 * Runs a TypeScript program in a Deno sandbox on the market, and releases it. The program and its output are public.
 * A program that fails or is stopped does not throw: look at `exitCode` and `stoppedBy`.
 *
 *     const { stdout } = await sandbox('console.log(6 * 7)');
 */
export async function sandbox(program: string, options: SandboxOptions = {}): Promise<SandboxResult> {
  const { result, release } = await runSandbox(new Api(options), program, options);
  await release();
  return result;
}

/** @internal Leaves the release to the caller, who can show the result first. */
export async function runSandbox(api: Api, program: string, options: SandboxOptions) {
  const rented = await rentThrough(api, { ...options, computeKind: 'deno', userData: program });
  const release = rented.release.bind(rented);
  const result = rented.contract.status.contract?.sandbox;
  if (result) return { result, release };
  await release();
  throw new TenderError('NoResult', `the contract "${rented.name}" is held, and has no result`);
}
