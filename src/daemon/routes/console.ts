import { Hono } from 'hono';
import type { LocalConsole } from '../../gateway/console/local.ts';
import type { Premises } from '../../gateway/context.ts';
import { checkWorkspace } from '../unserved.ts';

/** What `tender ui` calls. A workspace's console is loaded, and listens, only once it has been asked for. */
export function consoleRoutes(premises: Premises) {
  const starts = new Map<string, Promise<LocalConsole>>();
  const running: LocalConsole[] = [];

  async function start(workspace: string): Promise<LocalConsole> {
    try {
      const { localConsole } = await import('../../gateway/console/local.ts');
      const started = await localConsole(premises, workspace);
      running.push(started);
      return started;
    } catch (error) {
      starts.delete(workspace);
      throw error;
    }
  }

  return {
    app: new Hono().post('/workspaces/:workspace/console-links', async (c) => {
      const workspace = checkWorkspace(c.req.param('workspace'));
      const starting = starts.get(workspace) ?? start(workspace);
      starts.set(workspace, starting);
      return c.json({ url: (await starting).link() });
    }),
    isWanted: () => running.some((each) => each.isWanted()),
    stop: () => Promise.all(running.map((each) => each.stop())),
  };
}
