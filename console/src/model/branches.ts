import { matches } from "./format";
import { byName, type FlowNode, needsAttention, worstFirst } from "./nodes";

/** A node with all that it feeds. What has several inputs appears under each, but in one lane a view branches out only once. */
export interface Branch {
  node: FlowNode;
  children: Branch[];
  worst: FlowNode;
}

export interface Filter {
  text: string;
  onlyTrouble: boolean;
}

/** Worst first at every level. A branch is kept if it leads to a node that passes the filter. */
export function branchesOf(nodes: FlowNode[], filter: Filter): Branch[] {
  const feeders = new Set(nodes.filter((node) => node.kind !== "sink").map((node) => node.name));

  // Views that read one another can have a number of paths that is exponential.
  const grown = new Set<FlowNode>();

  function grow(members: FlowNode[], above: FlowNode[]): Branch[] {
    const fresh = members.filter((node) => node.kind !== "sink" && !grown.has(node));
    for (const node of fresh) grown.add(node);
    const branches = members.flatMap((node): Branch[] => {
      if (above.length === 0) grown.clear();
      const path = [...above, node];
      const fed = fresh.includes(node)
        ? nodes.filter((next) => next.from.includes(node.name) && !path.includes(next))
        : [];
      const children = grow(fed, path);
      if (children.length === 0 && !passes(node, path, filter)) return [];
      const worstBelow = children[0]?.worst;
      return [{ node, children, worst: worstBelow && worstFirst(worstBelow, node) < 0 ? worstBelow : node }];
    });
    return branches.sort((a, b) => worstFirst(a.worst, b.worst) || byName(a.node, b.node));
  }

  return grow(
    nodes.filter((node) => !node.from.some((name) => feeders.has(name))),
    [],
  );
}

function passes(node: FlowNode, path: FlowNode[], filter: Filter): boolean {
  if (filter.onlyTrouble && !needsAttention(node)) return false;
  const names = [...path, ...node.tables].map((each) => each.name);
  return matches([...names, node.state, node.address, node.worker ?? ""].join(" "), filter.text);
}
