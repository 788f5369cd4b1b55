"""Synthetic artworks for any day."""

from datetime import date
from random import Random
from typing import Any

TYPES = ("Painting", "Sculpture", "Photograph", "Print")
SUBJECTS = ("Harbour", "Still Life, with Pears", 'Study in "Blue"', "Café at Night", "Orchard")


def generate_artworks(day: date) -> list[dict[str, Any]]:
    """Return the acquisitions of `day`: one to four works with distinct titles, the same on every call."""
    generator = Random(day.toordinal())
    return [
        {
            "date_acquired": day.isoformat(),
            "artist": f"Made-up Artist {generator.randint(1, 12)}",
            "title": f"Made-up {subject}",
            "details": {
                "type": generator.choice(TYPES),
                "dimensions": f"{generator.randint(20, 200)} x {generator.randint(20, 200)} cm",
            },
        }
        for subject in generator.sample(SUBJECTS, generator.randint(1, 4))
    ]
