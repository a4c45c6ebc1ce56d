// Brings an element up to date in place, so that what was typed, unfolded or scrolled stays so.

const USERS_OWN = ["open", "aria-busy"];

const keyOf = (element) =>
  element.getAttribute("id") ??
  ["class", "action", "name"].map((name) => element.getAttribute(name)) + element.tagName;

export function morph(old, fresh) {
  if (old.isEqualNode(fresh) || old.matches("input:not([type=hidden])")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (USERS_OWN.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (!old.matches("[data-source]")) morphChildren(old, fresh); // a chart fills itself
}

export function morphChildren(old, fresh) {
  const spare = new Map();
  for (const child of old.children) spare.set(keyOf(child), [...(spare.get(keyOf(child)) ?? []), child]);
  const nodes = [...fresh.childNodes].map((node) => {
    const kept = node instanceof Element && spare.get(keyOf(node))?.shift();
    if (kept) morph(kept, node);
    return kept || node;
  });
  const wanted = new Set(nodes);
  for (const node of [...old.childNodes]) if (!wanted.has(node)) node.remove();
  // A node that is moved loses its focus, so those that are in order are left alone.
  nodes.forEach((node, at) => old.childNodes[at] === node || old.insertBefore(node, old.childNodes[at] ?? null));
}
