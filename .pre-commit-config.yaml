# The hooks use the ruff of the active environment, which the `lint` extra installs.
minimum_pre_commit_version: "4.7"
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: unsupported
        types_or: [python, pyi, jupyter]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: unsupported
        types_or: [python, pyi, jupyter, markdown]
        require_serial: true
