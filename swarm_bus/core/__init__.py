"""Pure helpers and inner records: names, limits, durations, globs, screens, safe text."""
