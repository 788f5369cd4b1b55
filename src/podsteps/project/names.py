"""The names that Docker, Helm, Skaffold, PostgreSQL and Python all accept."""

import re
import unicodedata
from collections.abc import Iterable
from keyword import iskeyword

from podsteps.errors import PermanentError

# Short enough for a Kubernetes label or a PostgreSQL schema, with room for a suffix.
MAX_LENGTH = 40
SERVICE_IMAGES = ("airflow", "demo", "git-server")
# A new DAG's file uses the first six as Python names. The rest are system schemas.
RESERVED_NAMES = ("dag", "daily", "defaults", "image", "steps", "warehouse", "information_schema", "podsteps")


def to_template_name(image: str) -> str:
    """Return the name of `image` as Skaffold's templates spell it."""
    return image.replace("-", "_")


def validate_image_names(images: Iterable[str]) -> None:
    seen = {to_template_name(image): image for image in SERVICE_IMAGES}
    for image in images:
        if to_template_name(image) != _slugify(image):
            raise PermanentError(
                f"images/{image} is not a valid image name. Rename it to images/{suggest_name(image)}."
            )
        if other := seen.get(to_template_name(image)):
            raise PermanentError(
                f"Skaffold cannot distinguish images/{image} from images/{other}. Rename the first."
            )
        seen[to_template_name(image)] = image


def validate_pipeline_name(name: str) -> None:
    if name != (suggestion := suggest_name(name)):
        rule = f"up to {MAX_LENGTH} lowercase letters, digits and single underscores, starting with a letter"
        reason = "is reserved" if name == _slugify(name) else f"is not {rule}"
        raise PermanentError(f"The name {name!r} {reason}. Try: podsteps new {suggestion}")


def suggest_name(name: str) -> str:
    slug = _slugify(name)
    is_reserved = iskeyword(slug) or slug in (*RESERVED_NAMES, *map(to_template_name, SERVICE_IMAGES))
    return _slugify(f"my_{slug}") if is_reserved or slug.startswith("pg_") else slug


def _slugify(name: str) -> str:
    ascii_only = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    words = "_".join(re.findall(r"[a-z0-9]+", ascii_only.lower())) or "pipeline"
    return (f"my_{words}" if words[0].isdigit() else words)[:MAX_LENGTH].rstrip("_")
