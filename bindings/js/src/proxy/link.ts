// The page's line to the proxy's worker, which all its sessions share.
import { isStopped, type Stop } from "../backend.js";
import { proxyScript } from "../core/assets.js";
import { messageOf, TenonError } from "../core/error.js";
import { type Helper, startWorker } from "../core/workers.js";
import type { LoadProgress } from "../options.js";
import {
  type Answer,
  errorOf,
  type Request,
  type Results,
  type Status,
  WORKER_NAME,
} from "./messages.js";

/**
 * Nothing tells when `terminate` is set, so it is read this often. In Node that timer also keeps the
 * process alive until the answer, which the worker does not.
 */
const POLL_MS = 10;

interface Pending {
  resolve(result: unknown): void;
  reject(error: Error): void;
  onProgress?: (progress: LoadProgress) => void;
}

function workerFailure(reason: string): TenonError {
  const message = `the worker for env.wasm.proxy has failed (${reason}); see that the page may load the package's script as a worker`;
  return new TenonError("unavailable", message);
}

export class Link {
  static #current: Link | undefined;
  /** The latest of each session. */
  readonly statuses = new Map<number, Status>();
  readonly #worker: Helper;
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  failure: TenonError | undefined;

  private constructor() {
    try {
      this.#worker = startWorker(proxyScript(), WORKER_NAME, {
        onMessage: (answer: Answer) => this.#hear(answer),
        onError: (reason) => this.#fail(reason),
      });
    } catch (error) {
      throw workerFailure(messageOf(error));
    }
  }

  /** After a worker has failed, the next session gets another. */
  static open(): Link {
    return (Link.#current ??= new Link());
  }

  #fail(reason: string): void {
    Link.#current = undefined;
    this.failure = workerFailure(reason);
    this.#worker.terminate();
    this.#pending.forEach((each) => each.reject(this.failure!));
  }

  #hear(answer: Answer): void {
    const pending = this.#pending.get(answer.id);
    if ("status" in answer) {
      this.statuses.set(answer.id, answer.status);
    } else if ("progress" in answer) {
      pending?.onProgress?.(answer.progress);
    } else if ("failure" in answer) {
      pending?.reject(errorOf(answer.failure));
    } else {
      pending?.resolve(answer.result);
    }
  }

  /** The request is sent before this returns. */
  async ask<Kind extends Request["kind"]>(
    request: Request & { kind: Kind },
    transfer: Transferable[] = [],
    stop: Stop & Pick<Pending, "onProgress"> = {},
  ): Promise<Results[Kind]> {
    if (this.failure) {
      throw this.failure;
    }
    const id = ++this.#lastId;
    try {
      this.#worker.postMessage({ id, ...request }, transfer);
    } catch (cause) {
      const message = `with env.wasm.proxy, only plain data can be passed: ${messageOf(cause)}`;
      throw new TenonError("argument", message, { cause });
    }
    const timer = setInterval(() => {
      if (isStopped(stop)) {
        this.#worker.postMessage({ id, kind: "cancel" });
      }
    }, POLL_MS);
    try {
      return await new Promise((resolve, reject) =>
        this.#pending.set(id, { resolve, reject, onProgress: stop.onProgress }),
      );
    } finally {
      clearInterval(timer);
      this.#pending.delete(id);
    }
  }
}
