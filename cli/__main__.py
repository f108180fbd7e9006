"""`python -m housemates.cli` is the `housemates` command."""

import sys

from .main import main

sys.exit(main())
