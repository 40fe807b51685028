// Writes docs/kinds.md from the schemas.
import { writeFileSync } from 'node:fs';
import * as z from 'zod';
import { KINDS } from '../src/kinds/all.ts';
import type { Kind } from '../src/kinds/kind.ts';

type Schema = z.core.JSONSchema.JSONSchema;

const COMMON = new Set(['apiVersion', 'kind', 'metadata', 'status.conditions', 'status.observedGeneration']);

function typeOf(schema: Schema): string {
  if (schema.const !== undefined) return `\`${schema.const}\``;
  if (schema.enum) return schema.enum.map((value) => `\`${value}\``).join(', ');
  if (schema.anyOf) return [...new Set(schema.anyOf.map(typeOf))].join(' or ');
  if (schema.type === 'array') return `list of ${typeOf(schema.items as Schema)}`;
  if (schema.properties && isSmall(schema)) return `{${Object.keys(schema.properties).join(', ')}}`;
  return schema.format === 'date-time' ? 'time' : [schema.type].flat().join(' or ');
}

/** Whether its field names say all there is to say. */
function isSmall({ properties = {} }: Schema): boolean {
  const fields = Object.values(properties) as Schema[];
  return (
    fields.length <= 4 &&
    fields.every(
      (field) => !field.description && !field.properties && !field.enum && field.default === undefined,
    )
  );
}

function rowsOf(parent: Schema, prefix = ''): string[] {
  return Object.entries((parent.properties ?? {}) as Record<string, Schema>).flatMap(([name, schema]) => {
    const path = prefix + name;
    if (COMMON.has(path)) return [];
    const inner = (schema.items ?? schema) as Schema;
    const children =
      inner.properties && (!prefix || !isSmall(inner))
        ? rowsOf(inner, `${path}${schema.items ? '[]' : ''}.`)
        : [];
    if (children.length > 0 && !schema.description) return children;
    const given =
      schema.default !== undefined && typeof schema.default !== 'object' ? `\`${schema.default}\`` : '';
    const required = path.startsWith('spec') && parent.required?.includes(name) ? 'required' : '';
    return [
      `| \`${path}\` | ${typeOf(schema)} | ${given || required} | ${schema.description ?? ''} |`,
      ...children,
    ];
  });
}

function section({ kind, apiVersion, plural, shortNames, description, schema, mutable }: Kind): string {
  const changes = mutable?.map((field) => `\`${field}\``).join(', ') || 'nothing';
  return [
    `## ${kind}\n`,
    `${description}\n`,
    `\`${apiVersion}\`. Names: ${[plural, ...shortNames].map((name) => `\`${name}\``).join(', ')}.` +
      (mutable ? ` In its spec, only this can change after creation: ${changes}.\n` : '\n'),
    '| Field | Type | Default | Meaning |\n|---|---|---|---|',
    ...rowsOf(z.toJSONSchema(schema, { io: 'input' })),
  ].join('\n');
}

const intro = `# Kinds

This page is written by \`npm run generate\`. Every kind has Kubernetes' \`metadata\`, and every status has \`conditions\`
and \`observedGeneration\`. An unknown field is an error.`;

writeFileSync(
  new URL('../docs/kinds.md', import.meta.url),
  `${[intro, ...KINDS.map(section)].join('\n\n')}\n`,
);
