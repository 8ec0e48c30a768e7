//! YAML text to a tree whose every value keeps its span.
