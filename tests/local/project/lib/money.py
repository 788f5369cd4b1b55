def to_cents(amount: int) -> int:
    return amount * 100
