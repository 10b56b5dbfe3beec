// Writes the page as HTML that needs no script and no style sheet: shadow trees
// and frames are put in place, form controls get their present state, and each
// element carries those of its computed styles that change what its text means.
(() => {
  const VOID = new Set(["area", "base", "br", "col", "embed", "hr", "img", "input", "meta", "source", "track", "wbr"]);
  const DROPPED = new Set(["style", "link", "noscript", "template"]);
  // Browsers hide these by themselves, and the converter reads them.
  const UNSTYLED = new Set(["html", "head", "title", "meta", "base", "option", "optgroup", "source", "area", "rp"]);
  const LIVE = new Set(["style", "hidden", "checked", "selected"]);
  const out = [];

  const escape = (text) => text.replace(/[&<"]/g, (c) => `&#${c.charCodeAt(0)};`);

  function styleOf(element, style) {
    const kept = [];
    if (style.display !== "inline" && style.display !== "contents") kept.push(`display:${style.display}`);
    if (style.textDecorationLine.includes("line-through")) kept.push("text-decoration:line-through");
    if (style.verticalAlign === "super" || style.verticalAlign === "sub") kept.push(`vertical-align:${style.verticalAlign}`);
    if (style.whiteSpace.startsWith("pre")) kept.push("white-space:pre");
    if (element.localName === "ol") kept.push(`list-style-type:${style.listStyleType}`);
    if (style.position === "absolute" || style.position === "fixed") kept.push(`left:${style.left};top:${style.top}`);
    if (!element.firstElementChild) {
      if (style.visibility !== "visible") kept.push("visibility:hidden");
      kept.push(`font-size:${style.fontSize};text-indent:${style.textIndent}`);
      if (style.color === style.backgroundColor) kept.push("font-size:0");
    }
    return kept.join(";");
  }

  // An empty element may show a tick or a word that only its style holds. Icon fonts use private characters.
  function generated(element) {
    const content = getComputedStyle(element, "::before").content + getComputedStyle(element, "::after").content;
    return [...content.replace(/url\(.*?\)/g, "").matchAll(/"([^"]*)"/g)].map((m) => m[1]).join("").replace(/[\ue000-\uf8ff]/g, "");
  }

  function childrenOf(element) {
    const assigned = element.localName === "slot" ? element.assignedNodes() : [];
    return assigned.length > 0 ? assigned : (element.shadowRoot ?? element).childNodes;
  }

  function write(node) {
    if (node.nodeType === Node.TEXT_NODE) out.push(escape(node.data));
    if (node.nodeType !== Node.ELEMENT_NODE || DROPPED.has(node.localName)) return;
    const name = node.localName;
    if (name === "script") {
      const isData = /^(math\/|application\/ld\+json)/.test(node.type);
      out.push(isData ? `<script type="${escape(node.type)}">${node.text.replace(/<\/script|<!--/gi, "")}</script>` : "<script></script>");
      return;
    }
    const style = UNSTYLED.has(name) ? null : getComputedStyle(node);
    const inner = name === "iframe" && style.display !== "none" ? node.contentDocument?.body : null;
    if (inner?.innerText.trim()) {
      out.push("<div>");
      inner.childNodes.forEach(write);
      out.push("</div>");
      return;
    }
    if (name === "svg" || name === "math") {
      if (style.display !== "none") out.push(node.outerHTML);
      return;
    }

    out.push(`<${name}`);
    if (name === "input") out.push(` value="${node.type === "password" ? "" : escape(node.value)}"`);
    if (name === "a" && node.href && !node.getAttribute("href").startsWith("#")) out.push(` href="${escape(node.href)}"`);
    if (node.checked === true) out.push(" checked");
    if (node.selected === true) out.push(" selected");
    if (style) out.push(` style="${escape(styleOf(node, style))}"`);
    // Of two attributes with one name, a parser keeps the first.
    for (const attribute of node.attributes) {
      if (!LIVE.has(attribute.name) && !attribute.value.startsWith("data:")) out.push(` ${attribute.name}="${escape(attribute.value)}"`);
    }
    out.push(">");
    if (VOID.has(name)) return;
    if (name === "textarea") out.push(escape(node.value));
    else if (style && !node.firstChild && !node.shadowRoot && name !== "slot") out.push(escape(generated(node)));
    else childrenOf(node).forEach(write);
    out.push(`</${name}>`);
  }

  if (document.documentElement) write(document.documentElement);
  return { html: `<!doctype html>${out.join("")}`.toWellFormed(), url: location.href };
})();
