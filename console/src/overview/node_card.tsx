import type { JSX } from "preact";
import { bytes, count, counted, duration, rate } from "../model/format";
import type { FlowNode } from "../model/nodes";
import { links } from "../model/route";
import { Badge } from "../ui/badge";
import { Icon } from "../ui/icon";

export function NodeCard({ node }: { node: FlowNode }): JSX.Element {
  return (
    <a
      class={`node ${node.kind} ${node.tone}`}
      href={links.node(node)}
      title={node.notices[0]?.message ?? node.view?.error?.message ?? node.address}
    >
      <span class="node-icon">
        <Icon name={node.kind} />
      </span>
      <span class="node-text">
        <b>{node.name}</b>
        <span class="muted">{subtitle(node)}</span>
      </span>
      <Figure label="rows" text={node.view ? count(node.view.rows) : rate(node.rate)} />
      <Figure label="lag" text={duration(node.lag)} />
      <span class="node-state">
        <Badge text={node.state} tone={node.tone} />
      </span>
    </a>
  );
}

function Figure({ label, text }: { label: string; text: string }): JSX.Element {
  return (
    <span class="figure">
      <b>{text}</b>
      <span class="muted">{label}</span>
    </span>
  );
}

function subtitle(node: FlowNode): string {
  if (node.view) {
    const { kind, error, late_rows: late, parked_rows: parked } = node.view;
    const losses = [late > 0 && `${count(late)} late`, parked > 0 && `${count(parked)} parked`].filter(Boolean);
    return error?.message ?? (losses.join(" · ") || (kind === "stream" ? "stream" : "view"));
  }
  const tables = counted(node.tables.length, "table");
  if (node.kind === "source") return node.heldBytes === null ? tables : `${tables} · ${bytes(node.heldBytes)} held`;
  return `${tables} · ${node.address}`;
}
