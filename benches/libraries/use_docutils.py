"""Renders reStructuredText pages as HTML."""

from docutils.core import publish_parts
from inputs import paragraph, print_digest, rng, words

MARKUPS = ["*{}*", "**{}**", "``{}``", "`{} <../guide/page.html>`__", ":sub:`{}`"]


def section(number: int) -> str:
    title = f"Part {number} {words(2, 4)}"
    blocks = [
        "\n".join(f"- {words(3, 9)}" for _ in range(5)),
        "::\n\n" + "\n".join(f"    {words(2, 6)}" for _ in range(5)),
        "\n".join(f":{words(1, 1)}: {words(3, 7)}" for _ in range(4)),
        f".. note:: {words(8, 14)}",
    ]
    return "\n\n".join([f"{title}\n{'=' * len(title)}", paragraph(MARKUPS), rng.choice(blocks), paragraph(MARKUPS)])


pages = ("\n\n".join([".. contents::", *map(section, range(15))]) for _ in range(85))
settings = {"_disable_config": True, "halt_level": 2}
print_digest(publish_parts(page, writer="html5", settings_overrides=settings)["body"] for page in pages)
