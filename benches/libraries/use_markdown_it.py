"""Renders Markdown pages as HTML."""

from inputs import paragraph, print_digest, rng, words
from markdown_it import MarkdownIt

MARKUPS = ["*{}*", "**{}**", "`{}`", "[{}](../guide/page.html)", "~~{}~~", "{} &amp;"]


def section() -> str:
    blocks = [
        "\n".join(f"{'  ' * (i % 2)}- {words(3, 9)}" for i in range(6)),
        "```python\n" + "\n".join(words(2, 6) for _ in range(5)) + "\n```",
        "| a | b |\n|---|--:|\n" + "\n".join(f"| {words(1, 3)} | {rng.randrange(999)} |" for _ in range(4)),
        "> " + paragraph(MARKUPS),
    ]
    return "\n\n".join([f"## {words(2, 4)}", paragraph(MARKUPS), rng.choice(blocks), paragraph(MARKUPS)])


markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
print_digest(markdown.render("\n\n".join(section() for _ in range(12))) for _ in range(400))
