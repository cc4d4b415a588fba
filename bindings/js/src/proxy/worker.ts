// The worker's end of the proxy, where the sessions run.
import type { Backend } from "../backend.js";
import { setModuleSources } from "../core/assets.js";
import { listen } from "../core/signals.js";
import { parentOf, type Port } from "../core/workers.js";
import { env } from "../env.js";
import { LocalSession } from "../local.js";
import {
  type Answer,
  failureOf,
  mapTensors,
  type Order,
  type Request,
  type Results,
  WORKER_NAME,
} from "./messages.js";

/** A list of all nodes may take longer than a run, so it is sent when the runs pause. */
const STATUS_DELAY_MS = 100;

interface Served {
  backend: Backend;
  /** For the next status. There is none before the first run. */
  timer?: ReturnType<typeof setTimeout>;
}

/** A request in hand. */
interface Task {
  id: number;
  signal: AbortSignal;
  /** The buffers that go with its result. */
  transfer: Transferable[];
}

let page: Port;
const sessions = new Map<number, Served>();
const tasks = new Map<number, AbortController>();

function send(answer: Answer, transfer?: Transferable[]): void {
  page.postMessage(answer, transfer);
}

function sendStatus(id: number): void {
  const { nodes, providers } = sessions.get(id)!.backend;
  send({ id, status: { nodes, providers } });
}

async function create(
  { settings, source, options }: Request & { kind: "create" },
  { id, signal }: Task,
): Promise<Results["create"]> {
  Object.assign(env, settings.top);
  for (const part of ["wasm", "webgpu", "tenon"] as const) {
    Object.assign(env[part], settings[part]);
  }
  setModuleSources(settings.modules);
  const backend = await LocalSession.create(source, {
    ...options,
    signal,
    onProgress: (progress) => send({ id, progress }),
  });
  sessions.set(id, { backend });
  sendStatus(id);
  return { session: id, facts: backend.facts, numThreads: env.wasm.numThreads };
}

async function run(
  { session, feeds, fetches, manner }: Request & { kind: "run" },
  { signal, transfer }: Task,
): Promise<Results["run"]> {
  const served = sessions.get(session)!;
  const outcome = await served.backend.run(feeds, fetches, { signal }, manner);
  if (served.timer === undefined) {
    sendStatus(session);
  }
  clearTimeout(served.timer);
  served.timer = setTimeout(sendStatus, STATUS_DELAY_MS, session);
  const values = mapTensors(outcome.values, ({ type, dims, data }) => {
    transfer.push(...(ArrayBuffer.isView(data) ? [data.buffer] : []));
    return { type, dims, data };
  });
  return { ...outcome, values };
}

async function release({ session }: Request & { kind: "release" }): Promise<undefined> {
  const { backend, timer } = sessions.get(session)!;
  sessions.delete(session);
  clearTimeout(timer);
  await backend.release();
}

async function serve(order: Order): Promise<void> {
  const { id } = order;
  if (order.kind === "cancel") {
    tasks.get(id)?.abort();
    return;
  }
  const controller = new AbortController();
  const task = { id, signal: controller.signal, transfer: [] };
  tasks.set(id, controller);
  try {
    const result = await { create, run, release }[order.kind](order as never, task);
    send({ id, result }, task.transfer);
  } catch (error) {
    send({ id, failure: failureOf(error) });
  }
  tasks.delete(id);
}

/** Does nothing, unless this script is running as the proxy's worker. */
export function serveIfProxy(): void {
  const parent = parentOf(WORKER_NAME);
  if (parent) {
    page = parent;
    listen(parent, (order: Order) => void serve(order));
  }
}
