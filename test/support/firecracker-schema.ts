// Judges a request by Firecracker's own description of its API, in Swagger 2.

/** Throws unless the description has this path and method, and the body is just as it says. */
export function validate({ paths, definitions }, method, path, body) {
  const matches = (pattern) => new RegExp(`^${pattern.replaceAll(/\{\w+\}/g, '\\w+')}$`).test(path);
  const pattern = Object.keys(paths).find(matches);
  const operation = paths[pattern]?.[method.toLowerCase()];
  if (!operation) throw new Error(`the API has no ${method} ${path}`);
  const parameters = operation.parameters ?? [];
  check(parameters.find((each) => each.in === 'body')?.schema, body, 'the body');
  for (const { name } of parameters.filter((each) => each.in === 'path'))
    if (body[name] !== path.split('/').at(-1)) throw new Error(`${name} is not the one in the path`);

  function check(schema, value, where) {
    if (schema?.$ref) return check(definitions[schema.$ref.split('/').at(-1)], value, where);
    const fail = (why) => {
      throw new Error(`${where} ${why}`);
    };
    if (!schema) fail('is unknown');
    if (typeOf(value) !== schema.type) fail(`is no ${schema.type}`);
    if (schema.enum?.includes(value) === false) fail(`is none of ${schema.enum}`);
    if (value < schema.minimum || value > schema.maximum) fail('is out of range');
    if (schema.type === 'array') for (const item of value) check(schema.items, item, `an item of ${where}`);
    if (schema.type !== 'object') return;
    for (const name of schema.required ?? []) if (!(name in value)) fail(`lacks ${name}`);
    for (const [name, field] of Object.entries(value)) check(schema.properties?.[name], field, name);
  }
}

function typeOf(value) {
  if (value === null) return 'null';
  return Array.isArray(value) ? 'array' : Number.isInteger(value) ? 'integer' : typeof value;
}
