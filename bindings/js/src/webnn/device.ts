// An MLContext as one of the core's contexts. Sessions share it, and so can pass tensors on.
import type { Faults } from "../accelerator.js";
import type { Pointer } from "../core/abi.js";
import { type ErrorCode, messageOf, TenonError } from "../core/error.js";
import { c, withScratch } from "../core/heap.js";
import { hold, release } from "../core/objects.js";
import { wakeAll } from "../core/signals.js";
import { type ContextOptions, type MlContext, scope, type SupportLimits } from "./ml.js";
import { mostBytes } from "./operand.js";
import { Tensors } from "./tensors.js";
import { Timeline } from "./timeline.js";
import { Weights } from "./weights.js";

/** By the page's context, or by the options of one of ours. */
const devices = new Map<MlContext | string, Device>();

const CODES: Partial<Record<string, ErrorCode>> = {
  TypeError: "argument",
  NotSupportedError: "unsupported",
  OperationError: "unsupported", // only from a build
};

/** For one of WebNN's errors, after what was tried. */
export function explain(attempt: string): (cause: unknown) => TenonError {
  return (cause) => {
    const code = CODES[(cause as Partial<Error> | undefined)?.name ?? ""] ?? "device";
    return new TenonError(code, `WebNN cannot ${attempt}: ${messageOf(cause)}`, { cause });
  };
}

export class Device {
  readonly context: Pointer;
  readonly limits: SupportLimits;
  readonly timeline = new Timeline();
  readonly tensors: Tensors;
  /** Why each node that was asked about lately is declined, or 0. */
  readonly verdicts = new Map<string, Pointer>();
  /** The builds that have begun since they were last collected. */
  readonly faults: Faults = [];
  readonly counts = { uploadedBytes: 0, downloadedBytes: 0 };
  loss: Error | undefined;
  readonly #key: MlContext | string;

  /** The caller has the one reference to the core's context. `weights` are for sharing, if they can be. */
  constructor(
    readonly ml: MlContext,
    readonly weights: Weights | undefined,
    key: MlContext | string,
  ) {
    this.#key = key;
    try {
      this.limits = ml.opSupportLimits();
    } catch (cause) {
      this.#close();
      const message = `the MLContext does not give its limits: ${messageOf(cause)}`;
      throw new TenonError("unavailable", message, { cause });
    }
    this.tensors = new Tensors(ml, this.timeline);
    const id = hold(this, () => this.#close());
    try {
      this.context = withScratch((scratch) => {
        const name = scratch.string(typeof key === "string" ? key : "the page's MLContext");
        return scratch.made((result) =>
          c.js_webnn_import(id, name, mostBytes(this.limits), result),
        );
      });
    } catch (error) {
      release(id);
      throw error;
    }
    devices.set(key, this);
    watchLoss(ml, new WeakRef(this));
  }

  lose(message: string): void {
    this.loss = new TenonError(
      "device",
      `the MLContext was lost (create a new session): ${message}`,
    );
    this.#forget();
    wakeAll();
  }

  #forget(): void {
    if (devices.get(this.#key) === this) {
      devices.delete(this.#key);
    }
  }

  #close(): void {
    this.#forget();
    if (typeof this.#key === "string") {
      void this.timeline.issue([], () => this.ml.destroy());
    }
  }
}

/** A page's context may outlive many devices, which its promise must not keep. */
function watchLoss(ml: MlContext, device: WeakRef<Device>): void {
  void ml.lost.then(({ message }) => device.deref()?.lose(message));
}

async function createContext(options: ContextOptions): Promise<MlContext> {
  const ml = scope.navigator?.ml;
  if (!ml) {
    throw new TenonError("unavailable", "this browser has no WebNN (navigator.ml is missing)");
  }
  try {
    return await ml.createContext(options);
  } catch (cause) {
    const code = cause instanceof TypeError ? "argument" : "unavailable";
    throw new TenonError(code, `no MLContext can be created: ${messageOf(cause)}`, { cause });
  }
}

async function checkContext(context: unknown): Promise<MlContext> {
  if (!("MLContext" in scope) || !(context instanceof scope.MLContext)) {
    throw new TenonError("argument", "the context of provider webnn must be an MLContext");
  }
  const loss = await Promise.race([context.lost, Promise.resolve()]);
  if (loss) {
    throw new TenonError("unavailable", `the page's MLContext is lost: ${loss.message}`);
  }
  return context;
}

function retained(key: MlContext | string): Device | undefined {
  const device = devices.get(key);
  c.tenon_context_retain(device?.context ?? 0);
  return device;
}

/** The caller releases its core's context. */
export async function acquireDevice(
  options: ContextOptions & { context?: unknown },
): Promise<Device> {
  const { deviceType, powerPreference, context } = options;
  const accelerated = Boolean(options.accelerated ?? deviceType !== "cpu");
  const given = context === undefined ? undefined : await checkContext(context);
  const name = `${deviceType ?? "default"} device, ${powerPreference ?? "default"} power`;
  const key = given ?? (accelerated ? name : `${name}, not accelerated`);
  const known = retained(key);
  if (known) {
    return known;
  }
  const ml = given ?? (await createContext({ accelerated, deviceType, powerPreference }));
  const weights = await Weights.ifSupported(ml);
  const rival = retained(key);
  if (rival && !given) {
    ml.destroy();
  }
  return rival ?? new Device(ml, weights, key);
}
