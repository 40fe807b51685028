import { Argument, Command } from 'commander';
import { printable } from '../../host/printable.ts';
import { command } from '../command.ts';
import { complete } from '../completion/complete.ts';
import { SCRIPTS } from '../completion/scripts.ts';

export const completion = command(
  'completion',
  'Print the script with which a shell completes commands and names',
  {
    'In ~/.bashrc': 'eval "$(tender completion bash)"',
    'In ~/.zshrc, after compinit': 'eval "$(tender completion zsh)"',
    'In ~/.config/fish/config.fish': 'tender completion fish | source',
  },
)
  .addArgument(new Argument('<shell>', 'the shell').choices(Object.keys(SCRIPTS)))
  .action((shell: keyof typeof SCRIPTS) => void process.stdout.write(SCRIPTS[shell]));

/** What those scripts call. */
export const answer = new Command('__complete')
  .argument('[words...]', 'the command line after "tender", up to the cursor')
  .action(async function (words: string[]) {
    const { candidates, files } = await complete(this.parent ?? this, words.slice(0, -1), words.at(-1) ?? '');
    const lines = candidates.map(({ word, about = '' }) => `${word}\t${printable(about)}\n`);
    process.stdout.write(`${files ? 'files' : 'words'}\n${lines.join('')}`);
  });
