import sys

from tilefold._cli.main import main

sys.exit(main())
