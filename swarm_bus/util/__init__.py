"""Pure helpers: limits, safe text, secrets, screens, pages and JSON with comments."""
