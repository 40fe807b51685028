// The one program of Tender's inside a guest. It is the agent, and is on the PATH as `tender-guest`, for user data to call.
import { messageOf } from '../../host/errors.ts';

const TOOLS: Record<string, (args: string[]) => Promise<unknown>> = {
  agent: () => import('./namespace.ts'),
  'vm-agent': async () => (await import('./vm/main.ts')).runVmAgent(),
  secrets: async (args) => (await import('./secrets.ts')).installSecrets(args),
  node: async () => (await import('./node/main.ts')).runNode(),
};

const [name = 'agent', ...args] = process.argv.slice(2);
const tool =
  TOOLS[name] ?? (() => Promise.reject(new Error(`the tools are: ${Object.keys(TOOLS).join(', ')}`)));
tool(args).catch((error: unknown) => {
  console.error(`tender-guest ${name}: ${messageOf(error)}`);
  process.exit(1);
});
