"""Lists the crate's public API from rustdoc's pages, since stable Rust has no other listing."""

import html
import re
import tomllib

from support import run

# The other automatic traits come and go with the compiler.
AUTOMATIC_TRAITS = re.compile(r"impl(<.*?>)? (Send|Sync) for ")
# No program can rely on these.
INNER_TRAITS = re.compile(r"impl(<.*?>)? (Drop|StructuralPartialEq) for ")
HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h\1>', re.DOTALL)


def plain(markup):
    """One line of Rust, however rustdoc has wrapped it."""
    text = html.unescape(re.sub("<[^>]*>", "", markup))
    return " ".join(text.split()).replace("( ", "(").replace(", )", ")")


def declaration(page):
    """The item's own line, and then one for each of its fields, variants or constants."""
    markup = re.search(r'<pre class="rust item-decl">(.*?)</pre>', page, re.DOTALL)[1]
    head, _, body = markup.replace("/* private fields */", "").partition(" {")
    head = plain(head).replace("]pub ", "] pub ").removesuffix("();")
    lines = (head, *map(plain, re.sub("<summary.*?</summary>", "", body).splitlines()))
    return list(filter(None, (line.rstrip(",;}") for line in lines)))


def implementations(page):
    """Its methods, and the traits that it or others implement, but not those that all types do."""
    page = page.partition('<h2 id="blanket-implementations"')[0]
    page, _, automatic = page.partition('<h2 id="synthetic-implementations"')
    for level, markup in HEADER.findall(page):
        line = plain(markup)
        is_trait = level == "3" and " for " in line and not INNER_TRAITS.match(line)
        if is_trait or line.startswith(("pub ", "type ")):
            yield line
    yield from filter(AUTOMATIC_TRAITS.match, (plain(h) for _, h in HEADER.findall(automatic)))


def public_api(crate, libraries, folder):
    """A set of lines. `libraries` has the built dependencies by name, and `folder` is scratch."""
    manifest = tomllib.loads((crate / "Cargo.toml").read_text())
    flags = [f"--extern={name}={libraries[name]}" for name in ("log", "wgpu")]
    flags += [f"-Ldependency={libraries['wgpu'].parent}", "-Dwarnings", f"--out-dir={folder}"]
    edition = f"--edition={manifest['package']['edition']}"
    run(
        "rustdoc",
        crate / "src" / "lib.rs",
        "--crate-name=tenon",
        edition,
        '--cfg=feature="wgpu-30"',
        *flags,
    )
    pages = folder / "tenon"
    lines = {f"feature {name}" for name in manifest["features"]}
    lines |= {f"feature default: {name}" for name in manifest["features"]["default"]}
    lines.add(f"wgpu: version {manifest['dependencies']['wgpu']['version']}")
    for name in re.findall(r'id="reexport\.(\w+)"', (pages / "index.html").read_text()):
        lines.add(f"{name}: pub use")
    for link in re.findall(r'<li><a href="([\w/.]+\.html)"', (pages / "all.html").read_text()):
        name = re.sub(r"\w+\.(\w+)\.html", r"\1", link).replace("/", "::")
        page = (pages / link).read_text()
        lines |= {f"{name}: {line}" for line in (*declaration(page), *implementations(page))}
    return lines
