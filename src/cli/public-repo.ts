import { note } from './output.ts';

/** Call it once for each account, before anything is rented as it. It asks nothing, so scripts go on. */
export function warnOfPublicRepo(): void {
  note(
    "warning: what you rent is recorded in this account's repo, which anyone who can reach its PDS can read and keep.",
    "  Public: user data, a sandbox's program and output, sizes, times, whom you deal with, and an Infra with spec.record.",
    '  Private: commands, --env, --copy and --secret, which go only to the machine.',
  );
}
