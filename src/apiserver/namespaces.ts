// A workspace needs no object: it exists once something is in it. kubectl expects a Namespace for each.
import type { MiddlewareHandler } from 'hono';
import { Controller, type Result } from '../control/controller.ts';
import type { Runtime } from '../control/runtime.ts';
import { SECOND } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import { commonStatus, dnsLabel } from '../kinds/fields.ts';
import { defineKind, type Kind, type ObjectOf } from '../kinds/kind.ts';
import { DEFAULT_WORKSPACE, GROUP } from '../kinds/names.ts';
import { unlessExists, unlessGone } from '../store/store.ts';

const FINALIZER = `tender.${GROUP}/workspace`;

export const Namespace = defineKind({
  apiVersion: 'v1',
  kind: 'Namespace',
  plural: 'namespaces',
  shortNames: ['ns'],
  description: 'A workspace. Deleting it deletes all that is in it.',
  clusterScoped: true,
  name: dnsLabel,
  fields: {
    spec: z.strictObject({ finalizers: z.array(z.string()).optional().describe('Ignored.') }).optional(),
    status: z
      .strictObject({ ...commonStatus, phase: z.enum(['Active', 'Terminating']).default('Active') })
      .prefault({}),
  },
  columns: { Status: ({ status }) => status.phase, Message: ({ status }) => status.message },
});
type Namespace = ObjectOf<typeof Namespace>;

export class Namespaces {
  readonly controller: Controller<Namespace>;
  readonly #runtime: Runtime;
  readonly #stages: readonly (readonly Kind[])[];
  readonly #inUse: () => string[];

  /** A workspace is emptied in `stages`, each begun when the one before has gone. */
  constructor(runtime: Runtime, stages: readonly (readonly Kind[])[], inUse: () => string[]) {
    this.#runtime = runtime;
    this.#stages = stages;
    this.#inUse = inUse;
    this.controller = new Controller(runtime, Namespace, {
      name: 'namespaces',
      finalizer: FINALIZER,
      reconcile: async (namespace) =>
        namespace.metadata.deletionTimestamp ? this.#empty(namespace) : undefined,
    });
  }

  /** Goes before each request about namespaces. */
  readonly prepare: MiddlewareHandler = async (c, next) => {
    const { store } = this.#runtime;
    if (c.req.method === 'DELETE' && c.req.param('name') === DEFAULT_WORKSPACE)
      throw new TenderError(
        'Forbidden',
        `the workspace "${DEFAULT_WORKSPACE}" holds the market, and cannot be deleted`,
      );
    for (const name of new Set([DEFAULT_WORKSPACE, ...this.#inUse()])) {
      const metadata = { namespace: '', name, finalizers: [FINALIZER] };
      if (!(await store.get(Namespace, metadata)))
        await store.create(Namespace, { metadata }, { manager: this.controller.manager }).catch(unlessExists);
    }
    await next();
  };

  async #empty(namespace: Namespace): Promise<Result> {
    const { store } = this.#runtime;
    for (const kinds of this.#stages) {
      const left: string[] = [];
      for (const kind of kinds) {
        const { items } = await store.list(kind, { namespace: namespace.metadata.name });
        const deletions = items.map(({ metadata }) =>
          store.delete(kind, metadata, { uid: metadata.uid }).catch(unlessGone),
        );
        const marked = await Promise.all(deletions);
        if (marked.some((object) => object?.metadata.finalizers?.length)) left.push(kind.plural);
      }
      if (left.length === 0) continue;
      await this.controller.setStatus(namespace, {
        phase: 'Terminating',
        message: `waiting for its ${left.join(', ')} to go`,
      });
      return { after: SECOND / 4 };
    }
  }
}
