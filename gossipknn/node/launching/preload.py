"""What the fork server imports, so that every host process starts with it and shares its memory."""

import gc
import os
import signal

signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C while it compiles ends it with no traceback.
# Hosts multiply only small matrices, and a pool of threads in each would cost more than it gave.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import gossipknn.node.launching.host_process  # noqa: E402, F401
from gossipknn.node.warming import warm_up  # noqa: E402

warm_up()
gc.freeze()  # Or each process's collector would write to, and so copy, all these pages.
