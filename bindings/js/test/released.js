// Runs tests/released/js_program.mjs in a page, where the package's name stands for its bundle.
export async function check(...parts) {
  const imports = { "tenon-onnx": new URL("../dist/tenon.bundle.js", import.meta.url) };
  const map = { type: "importmap", textContent: JSON.stringify({ imports }) };
  document.head.append(Object.assign(document.createElement("script"), map));
  const program = await import("../../../tests/released/js_program.mjs");
  return program.check(...parts);
}
