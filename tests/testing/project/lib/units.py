from dataclasses import dataclass


@dataclass
class Temperature:
    celsius: int
