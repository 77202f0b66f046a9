"""`make reference`: write the generated pages, and pin whatever has become public."""

from docs.generate import DOCS, PINNED, limits, pinned, reference

for name, module in {"reference.md": reference, "limits.md": limits}.items():
    (DOCS / name).write_text(module.page(), encoding="utf-8")

names = pinned()
for name, parts in reference.names().items():
    names[name] = list(dict.fromkeys([*names.get(name, []), *parts]))
lines = (f"{name} = {' '.join(parts)}".rstrip() for name, parts in names.items())
PINNED.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
