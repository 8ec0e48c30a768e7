- id: clinker-check
  name: clinker check
  description: Checks the pipelines that are, or use, a changed file. Builds clinker with Rust.
  entry: scripts/hook check --changed
  language: script
  files: &files \.(ya?ml|cxl|conf|config|hocon|template|json)$|(^|/)clinker\.toml$
  # One process sees every file, so a pipeline is checked and fixed once. It uses all cores itself.
  require_serial: true
  # A deleted file is not among the changed ones, and a passing hook's warnings would not be shown.
  always_run: true
  verbose: true

- id: clinker-check-system
  name: clinker check
  description: The same, with the clinker that is on PATH.
  entry: clinker check --changed
  language: system
  files: *files
  require_serial: true
  always_run: true
  verbose: true

- id: clinker-fmt
  name: clinker fmt
  description: Formats the CXL of the changed files. Builds clinker with Rust.
  entry: scripts/hook fmt
  language: script
  files: &formatted \.(ya?ml|cxl)$
  # Only one process may build.
  require_serial: true

- id: clinker-fmt-system
  name: clinker fmt
  description: The same, with the clinker that is on PATH.
  entry: clinker fmt
  language: system
  files: *formatted
