// The address of each view, kept in the URL's fragment so that it can be shared and gone back to.

export const APPROVALS = { kind: "page", name: "approvals" };

export const isAt = (route, { kind, name }) => kind === route.kind && name === route.name;

export function currentRoute() {
  const query = new URLSearchParams(location.hash.slice(1));
  const toolset = query.get("toolset") ?? "";
  query.delete("toolset");
  const [kind, name] = [...query][0] ?? [];
  return { toolset, kind, name };
}

export function href(toolset, item) {
  const query = new URLSearchParams(toolset ? { toolset } : {});
  if (item) query.set(item.kind, item.name);
  return `#${query}`;
}
