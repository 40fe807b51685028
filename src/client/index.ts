export { TenderError } from '../host/errors.ts';
export type { ComputeContract } from '../kinds/compute-contract.ts';
export type { ClientOptions } from './api.ts';
export type { ExecOptions, ExecResult, Terminal } from './exec.ts';
export type { CopyOptions, Machine, UploadOptions } from './machine.ts';
export { getMachine, rent, type RentOptions } from './rent.ts';
export { sandbox, type SandboxOptions, type SandboxResult } from './sandbox.ts';
