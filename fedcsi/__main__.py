"""`python -m fedcsi`."""

import sys

from fedcsi.cli.main import main

sys.exit(main())
