// Prints the built package's public names with their signatures, as tests/released/js.txt has them.
// `A.b` is a member of a value or a namespace, and `A#b` one of a type's objects.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

import * as tenon from "tenon-onnx";
import ts from "typescript";

const manifest = JSON.parse(readFileSync(new URL("../package.json", import.meta.url)));
const entry = fileURLToPath(new URL(`../${manifest.types}`, import.meta.url));
const program = ts.createProgram([entry], {
  module: ts.ModuleKind.NodeNext,
  target: ts.ScriptTarget.ES2022,
  strict: true,
});
const checker = program.getTypeChecker();
const printer = ts.createPrinter({ removeComments: true });
const lines = new Set();
const paths = new Set();

function add(path, signature) {
  paths.add(path);
  lines.add(`${path}${signature}`);
}

/** Source text, since the checker's order of a union's parts depends on what it has seen before. */
function textOf(node) {
  const text = printer.printNode(ts.EmitHint.Unspecified, node, node.getSourceFile());
  return text.replace(/\s+/g, " ").replaceAll("'", '"');
}

function genericsOf({ typeParameters }) {
  return typeParameters ? `<${typeParameters.map(textOf).join(", ")}>` : "";
}

function signatureOf(node) {
  const result = node.type ? `: ${textOf(node.type)}` : "";
  return `${genericsOf(node)}(${node.parameters.map(textOf).join(", ")})${result}`;
}

function hasModifier(node, flag) {
  return Boolean(ts.getCombinedModifierFlags(node) & flag);
}

function isPublic(node) {
  const isHidden = node.name && ts.isPrivateIdentifier(node.name);
  const isBuiltIn = program.isSourceFileDefaultLibrary(node.getSourceFile());
  return !isHidden && !isBuiltIn && !hasModifier(node, ts.ModifierFlags.Private);
}

function addDeclaration(path, node) {
  const optional = node.questionToken ? "?" : "";
  if (ts.isSetAccessor(node)) {
    add(path, `: ${textOf(node.parameters[0].type)} (setter)`);
  } else if (!node.type) {
    add(path, node.initializer ? ` = ${textOf(node.initializer)}` : "");
  } else if (ts.isFunctionLike(node) && !ts.isGetAccessor(node)) {
    add(path, optional + signatureOf(node));
  } else {
    const fixed = hasModifier(node, ts.ModifierFlags.Readonly) ? " (readonly)" : "";
    add(path, `${optional}: ${textOf(node.type)}${ts.isGetAccessor(node) ? " (getter)" : fixed}`);
  }
}

function addMembers(prefix, type) {
  for (const member of checker.getPropertiesOfType(type)) {
    for (const node of (member.declarations ?? []).filter(isPublic)) {
      // A `typeof` would hide a function's signature.
      const [call] = checker.getTypeOfSymbol(member).getCallSignatures();
      const isHidden = call && node.type && ts.isTypeQueryNode(node.type);
      addDeclaration(prefix + member.name, isHidden ? call.declaration : node);
    }
  }
}

function resolved(symbol) {
  return symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
}

/** Follows `type A = B.A`, by which the package's namespaces have onnxruntime-common's types. */
function definitionOf(symbol) {
  const { type } = symbol.declarations.find(ts.isTypeAliasDeclaration) ?? {};
  const named = type && ts.isTypeReferenceNode(type) && !type.typeArguments;
  const next = named && resolved(checker.getSymbolAtLocation(type.typeName));
  return next && next.declarations.some(isPublic) ? definitionOf(next) : symbol;
}

function addType(path, symbol) {
  const alias = symbol.declarations.find(ts.isTypeAliasDeclaration);
  if (alias) {
    // A union has a line for each part, so that it can grow.
    const [relation, parts] = ts.isUnionTypeNode(alias.type)
      ? ["includes", alias.type.types]
      : ["=", [alias.type]];
    parts.forEach((part) => add(path, `${genericsOf(alias)} ${relation} ${textOf(part)}`));
    return;
  }
  const type = checker.getDeclaredTypeOfSymbol(symbol);
  const node = symbol.declarations.find((each) => !ts.isModuleDeclaration(each));
  // What an interface inherits is listed as its own, but a built-in class's members are not.
  const base = ts.isClassDeclaration(node) && type.getBaseTypes().at(0);
  add(path, ` (type${genericsOf(node)}${base ? ` extends ${base.symbol.name}` : ""})`);
  addMembers(`${path}#`, type);
  type
    .getConstructSignatures()
    .forEach((each) => add(`${path}#new`, signatureOf(each.declaration)));
}

function addValue(path, symbol) {
  const type = checker.getTypeOfSymbol(symbol);
  add(path, " (value)");
  addMembers(`${path}.`, type);
  for (const { declaration } of type.getConstructSignatures()) {
    if (isPublic(declaration)) {
      add(`${path}.new`, signatureOf(declaration));
    }
  }
}

/** The default export only gathers the others. */
function isNamed({ name }) {
  return name !== "default";
}

function addExports(prefix, module) {
  for (const exported of checker.getExportsOfModule(module).filter(isNamed)) {
    const [path, symbol] = [prefix + exported.name, resolved(exported)];
    if (symbol.flags & (ts.SymbolFlags.Variable | ts.SymbolFlags.Class)) {
      addValue(path, symbol);
    }
    if (symbol.flags & ts.SymbolFlags.Type) {
      addType(path, definitionOf(symbol));
    }
    if (symbol.flags & ts.SymbolFlags.Module) {
      addExports(`${path}.`, symbol);
    }
  }
}

/** JavaScript's programs see these, whatever the types say. */
function addUndeclared(prefix, object) {
  const builtIn = ["constructor", "length", "name", "prototype"];
  for (const name of Object.getOwnPropertyNames(object)) {
    if (!builtIn.includes(name) && !paths.has(prefix + name)) {
      add(prefix + name, " (undeclared)");
    }
  }
}

Object.keys(manifest.exports).forEach((path) =>
  add(`import "${manifest.name}${path.slice(1)}"`, ""),
);
addExports("", checker.getSymbolAtLocation(program.getSourceFile(entry)));
add("default", " (value)");
for (const [name, value] of Object.entries(tenon.default)) {
  add(`default.${name}`, value === tenon[name] ? ` = ${name}` : " (undeclared)");
}
addUndeclared("", tenon);
for (const name of ["env", "InferenceSession", "TenonError", "Tensor"]) {
  addUndeclared(`${name}.`, tenon[name]);
}
for (const name of ["InferenceSession", "TenonError"]) {
  addUndeclared(`${name}#`, tenon[name].prototype);
}
console.log([...lines].sort().join("\n"));
