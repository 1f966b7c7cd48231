"""Pure helpers: limits, safe text, secrets and screens."""
