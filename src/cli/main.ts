import { CommanderError } from 'commander';
import { codeOf } from '../host/errors.ts';
import { BAD_INPUT, report } from './failure.ts';
import { program } from './program.ts';

// A reader that has seen enough, as `head` does, is no error. Commands that own a machine listen too, and release it.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error) => {
    if (stream === process.stdout && stream.listenerCount('error') === 1)
      process.exit(codeOf(error) === 'EPIPE' ? 0 : report(error));
  });
}

program.parseAsync().catch((error: unknown) => {
  process.exitCode = error instanceof CommanderError ? (error.exitCode === 0 ? 0 : BAD_INPUT) : report(error);
});
