// Where the package's other files are. Bundlers find them by these very expressions.
import { env, type TenonFlags } from "../env.js";
import type { Script } from "./workers.js";

/** Whether this is tenon.bundle.js. The build sets it. */
declare const IS_BUNDLE: boolean;

/** A module whose one function uses i8x16.relaxed_swizzle. */
const RELAXED_PROBE = [
  0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 0, 1, 123, 3, 2, 1, 0, 10, 15, 1, 13, 0, 65, 0, 253, 15,
  65, 0, 253, 15, 253, 128, 2, 11,
];

/** Vite 7's dev server moves the script into its cache, and leaves the other files behind. */
function hrefOf({ href }: URL): string {
  return href.replace("/node_modules/.vite/deps/", "/node_modules/tenon-onnx/dist/");
}

export interface ModuleSources {
  plain: NonNullable<TenonFlags["wasm"]>;
  /** The module to try first, if the engine can run it. A site need not serve it. */
  relaxed: string | undefined;
}

let pageSources: ModuleSources | undefined;

/** For the proxy's worker, since only the page knows where a bundler has put the files. */
export function setModuleSources(sources: ModuleSources): void {
  pageSources = sources;
}

function relaxedSource(): string | undefined {
  const isWanted = !env.tenon.wasm && env.wasm.simd !== "fixed";
  return isWanted && WebAssembly.validate(new Uint8Array(RELAXED_PROBE))
    ? hrefOf(new URL("./tenon.relaxed.wasm", import.meta.url))
    : undefined;
}

export function moduleSources(): ModuleSources {
  return (
    pageSources ?? {
      plain: env.tenon.wasm ?? hrefOf(new URL("./tenon.wasm", import.meta.url)),
      relaxed: relaxedSource(),
    }
  );
}

/** A page without a bundler has it already. */
export function proxyScript(): Script {
  return IS_BUNDLE
    ? { url: hrefOf(new URL("./tenon.bundle.js", import.meta.url)), type: "module" }
    : { url: hrefOf(new URL("./tenon.min.js", import.meta.url)), type: "classic" };
}
