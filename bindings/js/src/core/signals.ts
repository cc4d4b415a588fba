// Promises as the module sees them: it asks for their status, and a run is polled when one settles.
import { Status } from "./abi.js";

let unsettled = 0;
let sleepers: (() => void)[] = [];

export function wakeAll(): void {
  const woken = sleepers;
  sleepers = [];
  woken.forEach((wake) => wake());
}

/** In Node, the first `onmessage` would load all of fetch for its MessageEvent, in some 50 ms. */
export function listen(port: MessagePort, listener: (data: never) => void): void {
  if ("on" in port) {
    (port.on as (event: string, each: typeof listener) => void)("message", listener);
  } else {
    port.onmessage = ({ data }) => listener(data as never);
  }
}

/** A task of its own lets the page breathe, and unlike a timer it is never throttled. */
export function nextTask(): Promise<void> {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    listen(port1, () => {
      port1.close();
      resolve();
    });
    port2.postMessage(null);
  });
}

/** Resolves when another poll may get further. */
export function nextChance(): Promise<void> {
  return unsettled ? new Promise((wake) => sleepers.push(wake)) : nextTask();
}

export class Signal<T = unknown> {
  value: T | undefined;
  #isSettled = false;
  #failure: Error | undefined;

  constructor(promise: Promise<T>, explain: (reason: unknown) => Error) {
    unsettled++;
    promise.then(
      (value) => {
        this.value = value;
        this.#settle();
      },
      (reason: unknown) => {
        this.#failure = explain(reason);
        this.#settle();
      },
    );
  }

  #settle(): void {
    this.#isSettled = true;
    unsettled--;
    wakeAll();
  }

  /** Throws if the promise was rejected. */
  status(): Status {
    if (this.#failure) {
      throw this.#failure;
    }
    return this.#isSettled ? Status.ok : Status.pending;
  }
}
