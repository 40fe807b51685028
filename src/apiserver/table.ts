import type { Kind, Resource } from '../kinds/kind.ts';
import { formatDuration } from '../kinds/quantity.ts';

export interface Table {
  apiVersion: 'meta.k8s.io/v1';
  kind: 'Table';
  metadata: { resourceVersion?: string };
  columnDefinitions: { name: string; type: 'string' }[];
  rows: { cells: string[]; object: { metadata: Resource['metadata'] } }[];
}

export function tableOf(kind: Kind, objects: Resource[], now: number, resourceVersion?: string): Table {
  const cells = Object.values(kind.columns);
  return {
    apiVersion: 'meta.k8s.io/v1',
    kind: 'Table',
    metadata: { resourceVersion },
    columnDefinitions: ['Name', ...Object.keys(kind.columns), 'Age'].map((name) => ({
      name,
      type: 'string',
    })),
    rows: objects.map((object) => ({
      cells: [
        object.metadata.name,
        ...cells.map((cell) => String(cell(object, now) ?? '')),
        formatDuration(now - Date.parse(object.metadata.creationTimestamp)),
      ],
      object: { metadata: { ...object.metadata, managedFields: undefined } },
    })),
  };
}
