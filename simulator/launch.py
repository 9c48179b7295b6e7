"""Launch N peers: `python simulator/launch.py RATINGS --peers N`, as `gossipknn launch` does."""

import sys

from gossipknn.cli.app import main

if __name__ == "__main__":
    sys.argv.insert(1, "launch")
    main()
