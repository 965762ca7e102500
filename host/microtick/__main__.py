import sys

from microtick.cli import main

sys.exit(main())
