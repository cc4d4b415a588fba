// Which GPUDevice a session gets, and how long it lives.
import { ContextOptions, type Pointer } from "../core/abi.js";
import { messageOf, TenonError } from "../core/error.js";
import { c, withScratch } from "../core/heap.js";
import { hold, release } from "../core/objects.js";
import { env } from "../env.js";
import { capabilitiesOf, SUBGROUP_MATRIX } from "./capabilities.js";
import { Gpu } from "./gpu.js";

/** The core uses less of each where it has no need for more. */
const WISHED_LIMITS = [
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
  "maxStorageBufferBindingSize",
  "maxBufferSize",
] as const;
const WISHED_FEATURES: readonly GPUFeatureName[] = [
  "timestamp-query",
  "shader-f16",
  "subgroups",
  SUBGROUP_MATRIX,
];

function isSoftware(info: GPUAdapterInfo | undefined): boolean {
  return (
    Boolean(info?.isFallbackAdapter) ||
    /swiftshader|llvmpipe/i.test(`${info?.architecture} ${info?.device}`)
  );
}

/** A device with the core's context on it, shared by its users: sessions, and outputs on it. */
export class SharedDevice {
  readonly gpu: Gpu;
  readonly isSoftware: boolean;
  readonly isOurs: boolean;
  context: Pointer = 0;
  /** The page had it opened for a session to come, so a `create` that fails must not destroy it. */
  awaitsSession = false;
  #users = 0;

  constructor(
    device: GPUDevice,
    /** If Tenon opened the device. */
    readonly adapter: GPUAdapter | undefined,
  ) {
    this.gpu = new Gpu(device);
    this.isOurs = Boolean(adapter);
    this.isSoftware = isSoftware(device.adapterInfo);
  }

  #import(): Pointer {
    const { limits, features } = this.gpu.device;
    const info = this.gpu.device.adapterInfo as GPUAdapterInfo | undefined;
    const name = info?.description || [info?.vendor, info?.architecture].join(" ").trim();
    const capabilities = capabilitiesOf(this.gpu.device, this.adapter);
    return withScratch((scratch) => {
      const id = hold(this.gpu);
      scratch.defer(() => release(id));
      const options = scratch.struct(ContextOptions, {
        settings: scratch.string(
          `${env.debug ? "webgpu.debug=1" : ""},${env.tenon.settings ?? ""}`,
        ),
      });
      return scratch.made((result) =>
        c.js_import_device(
          id,
          scratch.string(name || "a GPU"),
          Number(this.isSoftware),
          Number(info?.vendor === "nvidia"), // other vendors' GPUs may be of either kind
          Number(features.has("timestamp-query")),
          limits.maxStorageBuffersPerShaderStage,
          limits.minStorageBufferOffsetAlignment,
          limits.maxComputeWorkgroupStorageSize,
          Math.min(limits.maxBufferSize, limits.maxStorageBufferBindingSize),
          Number(capabilities.hasFloat16),
          Number(capabilities.hasInt8Dot),
          capabilities.minSubgroup,
          capabilities.maxSubgroup,
          scratch.array("u32", capabilities.matrixUnits.flat()),
          capabilities.matrixUnits.length,
          options,
          result,
        ),
      );
    });
  }

  /** Gives the device to the page. */
  lend(): GPUDevice {
    this.awaitsSession ||= this.#users === 0;
    return this.gpu.device;
  }

  retain(): void {
    this.context ||= this.#import();
    this.#users++;
  }

  release(): void {
    if (--this.#users > 0) {
      return;
    }
    c.tenon_context_release(this.context);
    this.context = 0;
    if (this.isOurs && !this.awaitsSession) {
      this.gpu.loss ??= new TenonError("device", "the GPU device went with its last session");
      this.gpu.device.destroy();
    }
  }
}

const known = new WeakMap<GPUDevice, SharedDevice>();
/** What `env.webgpu.device` stands for. */
let usual: SharedDevice | undefined;
let opening: Promise<SharedDevice> | undefined;

function share(device: GPUDevice, adapter?: GPUAdapter): SharedDevice {
  if (typeof (device as Partial<GPUDevice> | null)?.createComputePipelineAsync !== "function") {
    throw new TypeError("the WebGPU device must be a GPUDevice");
  }
  const shared = known.get(device) ?? new SharedDevice(device, adapter);
  known.set(device, shared);
  return shared;
}

function usualIfAlive(): SharedDevice | undefined {
  return usual?.gpu.loss ? undefined : usual;
}

/** An adapter gives one device, so the page's is used only once. */
const spent = new WeakSet<GPUAdapter>();

async function requestAdapter(): Promise<GPUAdapter> {
  const {
    adapter,
    powerPreference = "high-performance",
    forceFallbackAdapter,
  } = env.webgpu as GPURequestAdapterOptions & { adapter?: GPUAdapter };
  if (adapter && !spent.has(adapter)) {
    return adapter;
  }
  const gpu = (globalThis.navigator as Partial<Navigator> | undefined)?.gpu;
  if (!gpu) {
    throw new TenonError(
      "unavailable",
      "navigator.gpu is missing (WebGPU needs a browser that has it, and HTTPS or localhost)",
    );
  }
  const found = await gpu.requestAdapter({ powerPreference, forceFallbackAdapter });
  if (!found) {
    throw new TenonError("unavailable", "the browser offers no GPU adapter");
  }
  return found;
}

async function openOwn(adapter: GPUAdapter): Promise<SharedDevice> {
  spent.add(adapter);
  try {
    const device = await adapter.requestDevice({
      label: "tenon",
      requiredFeatures: WISHED_FEATURES.filter((feature) => adapter.features.has(feature)),
      requiredLimits: Object.fromEntries(WISHED_LIMITS.map((name) => [name, adapter.limits[name]])),
    });
    return share(device, adapter);
  } catch (cause) {
    throw new TenonError("unavailable", `its device cannot be opened: ${messageOf(cause)}`, {
      cause,
    });
  }
}

async function usualDevice(onlyHardware: boolean): Promise<SharedDevice> {
  const adapter = usualIfAlive() || opening ? undefined : await requestAdapter();
  const current = usualIfAlive();
  if (
    onlyHardware &&
    (current ? current.isOurs && current.isSoftware : isSoftware(adapter?.info))
  ) {
    throw new TenonError(
      "unavailable",
      "it has only a software adapter, which is slower than wasm",
    );
  }
  if (current) {
    return current;
  }
  opening ??= openOwn(adapter ?? (await requestAdapter())).finally(() => (opening = undefined));
  const opened = await opening;
  usual = usualIfAlive() ?? opened;
  return opened;
}

/** The page's device if it gives one, else the usual one. The caller releases it. */
export async function acquireDevice(
  pages: GPUDevice | undefined,
  onlyHardware: boolean,
): Promise<SharedDevice> {
  let shared = pages ? share(pages) : await usualDevice(onlyHardware);
  if (shared.gpu.loss && !pages) {
    shared = await usualDevice(onlyHardware); // its last session went meanwhile
  }
  shared.gpu.status();
  shared.retain();
  return shared;
}

/** As in onnxruntime-web, it gives a promise only while there is no device yet. */
export function exposeDevice(): void {
  Object.defineProperty(env.webgpu, "device", {
    configurable: true,
    get: () => usualIfAlive()?.gpu.device ?? usualDevice(false).then((shared) => shared.lend()),
    set: (device: GPUDevice | undefined) => {
      usual = device === undefined ? undefined : share(device);
    },
  });
}
