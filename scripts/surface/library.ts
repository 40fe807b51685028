import { isParameterDeclaration } from 'typescript/ast/is';
import { API, type Checker, type Signature, type Symbol, SymbolFlags, type Type } from 'typescript/sync';
import { anyOf, type Entry, entry, type Facts } from './snapshot.ts';

/** Whether the library `takes` a value from its caller, or `gives` one. */
type Side = 'takes' | 'gives';

/** The exports of a package's declarations, and every parameter, result and field that they lead to. */
export function libraryEntries(declarations: string): Entry[] {
  const api = new API();
  try {
    const program = api.createProgram([declarations], { strict: true, types: ['node'], skipLibCheck: true });
    const { checker } = program.getProject();
    const file = program.getSourceFile(declarations);
    const module = file && checker.getSymbolAtLocation(file);
    if (!module) throw new Error(`${declarations} is no module. Run: npm run build`);
    return new Walk(checker).exportsOf(module);
  } finally {
    api.close();
  }
}

class Walk {
  readonly #checker: Checker;
  readonly #entries: Entry[] = [];
  /** The exported types, by id. Each is spelled out under its own name, once for each side that it is met on. */
  readonly #named = new Map<number, { name: string; type: Type; sides: Set<Side> }>();

  constructor(checker: Checker) {
    this.#checker = checker;
  }

  exportsOf(module: Symbol): Entry[] {
    const checker = this.#checker;
    const exported = checker.getExportsOfModule(module).map((symbol) => ({
      name: symbol.name,
      target: symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol,
      isValue: (checker.getSymbolFlags(symbol, true) & SymbolFlags.Value) !== 0,
    }));
    for (const { name, target } of exported.filter((each) => each.target.flags & SymbolFlags.Type)) {
      const type = checker.getDeclaredTypeOfSymbol(target);
      this.#named.set(type.id, { name, type, sides: new Set() });
    }
    for (const { name, target } of exported.filter(({ isValue }) => isValue))
      this.#add(`export ${name}`, checker.getTypeOfSymbol(target), 'gives');
    for (const { type, sides } of this.#named.values()) if (sides.size === 0) this.#spell('', type, 'gives');
    return this.#entries;
  }

  #add(name: string, type: Type, side: Side, isOptional = false): void {
    const choices = (type.isUnionType() ? type.getTypes() : [type]).map((each) =>
      this.#spell(name, each, side),
    );
    const canLack = isOptional || (side === 'gives' && choices.includes('undefined'));
    const presence: Facts = { [side === 'takes' ? 'required' : 'always']: !canLack };
    const types = anyOf(choices.filter((choice) => !canLack || choice !== 'undefined'));
    this.#entries.push(entry(name, { [side]: types, ...presence }));
  }

  /** A word for one type that is no union. What it holds is added below `name`. */
  #spell(name: string, type: Type, side: Side): string {
    const checker = this.#checker;
    const named = this.#named.get(type.id);
    if (named) {
      if (!named.sides.has(side)) {
        named.sides.add(side);
        this.#entries.push(entry(`type ${named.name}`));
        this.#addMembers(`type ${named.name}`, type, side);
      }
      return named.name;
    }
    if (!type.isObjectType() && !type.isIntersectionType())
      return checker.typeToString(type).replace(/^(true|false)$/, 'boolean');
    const symbol = type.getSymbol();
    // Those of Node and the language go by name. Such names as `__type` are the compiler's, for types that have none.
    if (symbol && !symbol.name.startsWith('__') && !isOurs(symbol)) {
      const [inner] = type.isTypeReference() ? checker.getTypeArguments(type) : [];
      if (inner && /^(Promise|Array|ReadonlyArray)$/.test(symbol.name))
        this.#add(`${name}[${symbol.name === 'Promise' ? 'await' : ''}]`, inner, side, side === 'takes');
      return symbol.name.replace('ReadonlyArray', 'Array');
    }
    this.#addMembers(name, type, side);
    return type.getCallSignatures().length > 0 ? 'function' : 'object';
  }

  #addMembers(name: string, type: Type, side: Side): void {
    for (const member of type.getProperties().filter(isPublic)) {
      const isOptional = (member.flags & SymbolFlags.Optional) !== 0;
      this.#add(`${name}.${member.name}`, this.#checker.getTypeOfSymbol(member), side, isOptional);
    }
    const values = type.getStringIndexType();
    if (values) this.#add(`${name}[value]`, values, side, true);
    for (const signature of [...type.getCallSignatures(), ...type.getConstructSignatures()])
      this.#addSignature(name, signature, side);
  }

  #addSignature(name: string, signature: Signature, side: Side): void {
    for (const [index, parameter] of signature.getParameters().entries()) {
      const type = this.#checker.getTypeOfSymbol(parameter);
      const declaration = parameter.valueDeclaration?.resolve();
      const isOptional =
        !!declaration &&
        isParameterDeclaration(declaration) &&
        this.#checker.isOptionalParameter(declaration);
      this.#add(`${name}(${index + 1})`, type, side === 'takes' ? 'gives' : 'takes', isOptional);
    }
    this.#add(`${name}(result)`, signature.getReturnType(), side);
  }
}

function isOurs({ declarations }: Symbol): boolean {
  return declarations.some(({ path }) => path.includes('/dist/types/'));
}

/** A field of a mapped type may have no declaration. What a class inherits from `Error` is not ours to promise. */
function isPublic(member: Symbol): boolean {
  return !/^(#|__#|prototype$)/.test(member.name) && (member.declarations.length === 0 || isOurs(member));
}
