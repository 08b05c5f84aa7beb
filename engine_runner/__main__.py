import sys

from engine_runner.entry import main

sys.exit(main())
