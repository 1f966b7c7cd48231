"""Settings that are given on the command line, for one session."""

import json


def setting(key: str, value: object) -> str:
    return f"--config={key}={_toml(value)}"


def _toml(value: object) -> str:
    """A value on one line."""
    if isinstance(value, dict):
        pairs = (f"{_toml(key)}={_toml(item)}" for key, item in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
