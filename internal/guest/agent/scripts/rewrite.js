// Turns code into a function whose top-level names outlast it, and may be declared
// again. Every token stays on its line, and nearly always in its column, so that
// errors point at the code as it was written. The parser is Node's own.
"use strict";

const vm = require("node:vm");
const acorn = require("internal/deps/acorn/acorn/dist/acorn");

// Judging regular expressions is left to V8, which knows newer ones.
class Parser extends acorn.Parser {
  validateRegExpFlags() {}
  validateRegExpPattern() {}
}

const blank = (text) => text.replace(/[^\n]/g, " ");

function parse(source) {
  // This parser may be older than import attributes. The loader supplies them.
  const plain = source.replace(/(?<=\bfrom\s*(['"])[^'"\n]+\.json\1\s*)(with|assert)\s*\{[^}]*\}/g, blank);
  const { body } = Parser.parse(plain, {
    ecmaVersion: "latest", allowHashBang: true,
    allowAwaitOutsideFunction: true, allowImportExportEverywhere: true, allowReturnOutsideFunction: true,
  });
  while (body.at(-1)?.type === "EmptyStatement") body.pop();
  return body;
}

// shown returns the last statement if its value is wanted: it is an expression,
// but not an assignment or a call that writes.
function shown(statements) {
  const last = statements.at(-1);
  if (last?.type !== "ExpressionStatement") return undefined;
  const value = last.expression.type === "AwaitExpression" ? last.expression.argument : last.expression;
  const quiet = ["AssignmentExpression", "UpdateExpression"].includes(value.type) ||
    last.directive === "use strict" || value.callee?.property?.name === "write";
  return quiet ? undefined : last;
}

// lastExpression returns where the statement before the one to show ends, if there is one to show.
function lastExpression(source) {
  try {
    const statements = parse(source);
    return shown(statements) && (statements.at(-2)?.end ?? statements[0].start);
  } catch {
    return undefined; // V8 says what is wrong
  }
}

function boundNames(pattern) {
  if (!pattern) return [];
  if (pattern.type === "Identifier") return [pattern.name];
  const parts = pattern.properties ?? pattern.elements ?? [pattern.value ?? pattern.left ?? pattern.argument];
  return parts.flatMap(boundNames);
}

// nestedVars lists what `var` declares in a statement's blocks and loops.
function nestedVars(node) {
  if (!node || /Function|Class|Expression$/.test(node.type)) return [];
  if (node.type === "VariableDeclaration") return node.kind === "var" ? node.declarations.flatMap((d) => boundNames(d.id)) : [];
  return ["body", "consequent", "alternate", "block", "handler", "finalizer", "cases", "init", "left"].flatMap((key) => node[key] ?? []).flatMap(nestedVars);
}

function findAll(node, wanted, found = []) {
  if (wanted(node)) found.push(node);
  for (const child of Object.values(node).flat()) if (child?.type) findAll(child, wanted, found);
  return found;
}

// An Editor collects what rewriting each statement calls for.
class Editor {
  edits = [];
  opening = "";
  variables = new Set();
  functions = new Set();
  locals = new Set();
  imports = [];
  isModule = false;

  constructor(source, typescript) {
    Object.assign(this, { source, typescript });
  }

  replace(start, end, text) { this.edits.push({ start, end, text }); }
  // Before the first statement the place for text is the line of the function's head.
  insert(at, text) { if (at < 0) this.opening += text; else this.replace(at, at, text); }
  erase(start, end) { this.replace(start, end, `;${blank(this.source.slice(start + 1, end))}`); }

  // statement takes `before`, the end of the previous one, where text can go without moving this one.
  statement(node, before) {
    switch (node.type) {
      case "ImportDeclaration":
        return this.import(node);
      case "ExportNamedDeclaration":
      case "ExportDefaultDeclaration":
      case "ExportAllDeclaration":
        return this.export(node, before);
      case "VariableDeclaration":
        return this.variable(node);
      case "FunctionDeclaration":
        return this.functions.add(node.id.name);
      case "ClassDeclaration":
        this.variables.add(node.id.name);
        this.insert(before, `;${node.id.name}=`);
        return this.insert(node.end, ";");
      default:
        return nestedVars(node).forEach((name) => this.locals.add(name));
    }
  }

  // `const a = 1` becomes `0,(   a = 1);`.
  variable(node) {
    this.replace(node.start, node.start + node.kind.length, "0,(".padEnd(node.kind.length));
    for (const { id, init, end } of node.declarations) {
      for (const name of boundNames(id)) this.variables.add(name);
      if (!init && node.kind !== "var") this.insert(end, "=void 0");
    }
    const hasSemicolon = this.source[node.end - 1] === ";";
    this.replace(node.end - (hasSemicolon ? 1 : 0), node.end, ");");
  }

  import(node) {
    this.isModule = true;
    this.erase(node.start, node.end);
    const names = [];
    let bindings = "";
    for (const { type, imported, local } of node.specifiers) {
      this.variables.add(local.name);
      const name = type === "ImportDefaultSpecifier" ? "default" : imported?.name ?? imported?.value;
      if (name !== undefined) names.push(name);
      bindings += `${local.name}=$exports${name === undefined ? "" : `[${JSON.stringify(name)}]`};`;
    }
    const what = JSON.stringify([node.source.value, names, Boolean(this.typescript)]);
    this.imports.push(`{const $exports=await $scope.load((a,b)=>import(a,b),...${what});${bindings}}`);
  }

  // Nothing imports this code, so an export is only its declaration.
  export(node, before) {
    this.isModule = true;
    const { declaration } = node;
    if (!declaration) return this.erase(node.start, node.end);
    if (declaration.type === "VariableDeclaration" || (declaration.id && declaration.type.endsWith("Declaration"))) {
      const lead = this.source.slice(node.start, declaration.start);
      this.replace(node.start, declaration.start, blank(lead));
      return this.statement(declaration, before);
    }
    this.replace(node.start, node.start + "export".length, "0,    ");
    const keyword = this.source.indexOf("default", node.start);
    this.replace(keyword, keyword + "default".length, "void   ");
    return this.insert(node.end, ";");
  }

  apply() {
    let [text, at] = ["", 0];
    for (const edit of this.edits.sort((a, b) => a.start - b.start || a.end - b.end)) {
      text += this.source.slice(at, edit.start) + edit.text;
      at = edit.end;
    }
    return text + this.source.slice(at);
  }
}

// syntaxError has V8's words where it can, as they are the ones that people know.
function syntaxError(error, source, name) {
  try {
    if (!/^\s*(import|export)\b/m.test(source)) new vm.Script(`(async function () {\n${source}\n})`, { filename: name, lineOffset: -1 });
  } catch (better) {
    if (Number(/:(\d+)\n/.exec(better.stack)?.[1]) === error.loc?.line) return better;
  }
  const plain = new SyntaxError(error.message.replace(/ \(\d+:\d+\)$/, ""));
  return Object.assign(plain, { stack: `${plain}\n    at ${name}:${error.loc?.line}:${error.loc?.column + 1}` });
}

// rewrite returns a function of the scope, whose first line comes before the code's.
// isLocal says which names must stay off the global object, and hiding lists those
// of them that earlier calls declared.
function rewrite(source, { name, plain, typescript, isLocal, hiding = [] }) {
  let statements;
  try {
    statements = parse(source);
  } catch (error) {
    throw syntaxError(error, source, name);
  }
  const editor = new Editor(source.replace(/^#!/, "//"), typescript);
  const last = shown(statements);
  let before = -1;
  for (const node of statements) {
    if (node === last) {
      editor.insert(before, ";return{$last:(");
      editor.replace(node.end - (source[node.end - 1] === ";" ? 1 : 0), node.end, ")}");
    } else if (!plain) {
      editor.statement(node, before);
    }
    before = node.end;
  }
  if (source.includes("import.meta")) {
    for (const node of findAll({ statements }, (n) => n.meta?.name === "import")) editor.replace(node.start, node.end, "$scope.meta");
  }

  const { variables, functions, imports } = editor;
  const locals = new Set([...editor.locals, ...hiding, ...[...variables].filter(isLocal), ...functions]);
  const head = [
    editor.isModule || statements[0]?.directive === "use strict" ? '"use strict";' : "",
    `$scope.declare(${JSON.stringify([...variables].filter((word) => !locals.has(word)))});`,
    ...[...locals].map((word) =>
      `${functions.has(word) ? "" : `var ${word}=$scope.recall("${word}");`}$scope.link("${word}",()=>${word},$value=>{${word}=$value});`),
    ...imports,
  ];
  const waits = !plain && (imports.length > 0 || /\bawait\b/.test(source));
  return `${waits ? "async " : ""}function($scope){${head.join("")}${editor.opening}\n${editor.apply()}\n}`;
}

module.exports = { lastExpression, rewrite };
