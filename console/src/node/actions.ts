import { api } from "../api/calls";
import type { FlowNode, Kind, NodeTable } from "../model/nodes";
import type { Question } from "../ui/confirm";

export interface Action {
  label: string;
  question?: Question;
  run: () => Promise<void>;
  done?: string;
}

const WHILE_PAUSED: Record<Kind, string> = {
  source: "Capture stops until you resume. Unread changes can fill the disk of the source, or expire there.",
  view: "It keeps its result until you resume, and the views that read it wait.",
  sink: "Nothing is delivered to it until you resume, even after a restart. The log keeps its changes meanwhile.",
};

export function pauseAction({ kind, name }: FlowNode): Action {
  return {
    label: "Pause",
    question: { title: `Pause ${name}?`, consequence: WHILE_PAUSED[kind], verb: "Pause" },
    run: () => api.pause(name),
    done: `Paused ${name}`,
  };
}

export function resumeAction({ name }: FlowNode): Action {
  return { label: "Resume", run: () => api.resume(name), done: `Resumed ${name}` };
}

/** Of one table, or else of all. */
export function snapshotAction(node: FlowNode, table?: NodeTable): Action {
  const isSink = node.kind === "sink";
  const what = table?.name ?? "every table";
  return {
    label: "Snapshot",
    question: {
      title: `Copy ${what} again?`,
      consequence: `Every row is read from the source, and written to ${isSink ? `${node.name} alone` : "each of its sinks"}. Changes go on streaming, unless a table has no key.`,
      verb: "Start snapshot",
    },
    run: () => api.snapshot({ [node.kind]: node.name, ...(table && { source: table.source, tables: [table.name] }) }),
    done: `Requested a snapshot of ${what}`,
  };
}
