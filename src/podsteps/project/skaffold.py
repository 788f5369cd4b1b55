"""Keeps the step images in skaffold.yaml equal to those in images/."""

import re
from collections.abc import Iterable
from pathlib import Path
from textwrap import indent

from podsteps.errors import PermanentError
from podsteps.project import names

BEGIN = "# Step images. `podsteps images` rewrites this block."
END = "# End of step images."
BLOCK = re.compile(rf"^( *){re.escape(BEGIN)}\n.*?^ *{re.escape(END)}$", re.MULTILINE | re.DOTALL)


def read_config(root: Path) -> str:
    try:
        return (root / "skaffold.yaml").read_text(encoding="utf-8")
    except FileNotFoundError:
        raise PermanentError(f"{root} has no skaffold.yaml. Copy one from a new project.") from None


def write_config(root: Path, config: str) -> None:
    if config != read_config(root):  # `skaffold dev` restarts whenever the file is touched.
        (root / "skaffold.yaml").write_text(config, encoding="utf-8")


def replace_step_images(config: str, images: Iterable[str]) -> str:
    """Rewrite the marked blocks: the first builds `images`, and each later one passes their tags to Helm."""
    images = sorted(images)
    names.validate_image_names(images)
    if not config.count(BEGIN) == config.count(END) == len(BLOCK.findall(config)) >= 2:
        raise PermanentError(
            f"skaffold.yaml lacks a line {BEGIN!r} or {END!r}. "
            "Restore them around the step images, under both artifacts and setValueTemplates."
        )
    first_block_end = config.index(END)

    def render_block(block: re.Match[str]) -> str:
        format_entry = _format_artifact if block.start() < first_block_end else _format_value
        return indent("\n".join([BEGIN, *map(format_entry, images), END]), block[1])

    return BLOCK.sub(render_block, config)


def _format_artifact(image: str) -> str:
    build = "bash images/build.sh"
    return (
        f"- image: podsteps-{image}\n"
        f"  custom: {{ buildCommand: {build}, dependencies: {{ command: {build} files {image} }} }}"
    )


def _format_value(image: str) -> str:
    return f'steps.images.{image}: "{{{{.IMAGE_FULLY_QUALIFIED_podsteps_{names.to_template_name(image)}}}}}"'
