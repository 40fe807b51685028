import type { Kind, Resource } from '../kinds/kind.ts';
import { formatDuration } from '../kinds/quantity.ts';
import type { Page } from './pages.ts';

const META = 'meta.k8s.io/v1';

export interface Table {
  apiVersion: typeof META;
  kind: 'Table';
  metadata: Page['metadata'];
  columnDefinitions: { name: string; type: 'string'; format: string }[];
  rows: { cells: string[]; object: Resource }[];
}

/** Each row carries its object's metadata, or with `include` as `Object` all of it, as `kubectl get --sort-by` needs. */
export function tableOf(kind: Kind, { items, metadata }: Page, now: number, include?: string): Table {
  const cells = Object.values(kind.columns);
  return {
    apiVersion: META,
    kind: 'Table',
    metadata,
    columnDefinitions: ['Name', ...Object.keys(kind.columns), 'Age'].map((name, index) => ({
      name,
      type: 'string',
      format: index === 0 ? 'name' : '',
    })),
    rows: items.map((object) => ({
      cells: [
        object.metadata.name,
        ...cells.map((cell) => String(cell(object, now) ?? '')),
        formatDuration(now - Date.parse(object.metadata.creationTimestamp)),
      ],
      object: include === 'Object' ? object : metadataOnly(object),
    })),
  };
}

function metadataOnly({ metadata }: Resource): Resource {
  return {
    apiVersion: META,
    kind: 'PartialObjectMetadata',
    metadata: { ...metadata, managedFields: undefined },
  };
}
