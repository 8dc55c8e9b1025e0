"""The entry point of `python -m infrasharp`."""

from .cli import main

raise SystemExit(main())
