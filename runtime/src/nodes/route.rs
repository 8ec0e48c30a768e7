//! A route: each record goes, unchanged, to the branches whose conditions it meets.
