"""How much a game or a .demo file may ask of us. Each limit is far above real use; docs/settings.md lists them."""

MAX_MESSAGE_BYTES = 2**30
MAX_SENSOR_VALUES = 2**26  # For one agent: an image of 4096 x 4096 x 4.
MAX_SENSOR_RANK = 8
MAX_PNG_PLANES = 4096
MAX_ACTION_VALUES = 2**20  # Continuous actions, plus the choices of all branches.
MAX_STEP_BYTES = 2**32  # One behavior's step, once decoded. PNG data can grow a thousandfold.
MAX_UNKNOWN_CHANNELS = 100  # More are passed over without a warning.
MAX_DEMO_RECORD_BYTES = 2**29
MAX_DEMO_RECORDS = 5_000_000
MAX_DEMO_BYTES = 2**33  # On disk, and once decoded.

_UNITS = ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB"))


def in_units(size: int) -> str:
    return next((f"{size / 2**bits:.4g} {unit}" for bits, unit in _UNITS if size >= 2**bits), f"{size} bytes")
