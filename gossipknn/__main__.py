"""Where the `gossipknn` command starts. It imports little, to be ready for Ctrl-C at once."""

import _thread
import signal
import sys
import threading

INTERRUPTED = 130  # The status that shells give a command ended by Ctrl-C.


def main() -> None:
    """Libraries that are interrupted as they load or compile raise other errors in place of
    KeyboardInterrupt, or swallow it. So after Ctrl-C, any end counts as the interruption.
    """
    was_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal was_interrupted
        was_interrupted, sys.unraisablehook = True, _interrupt_again
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # As it is for a background job.
        signal.signal(signal.SIGINT, interrupt)
    try:
        from gossipknn.cli import app

        app.main()
    except BaseException:
        if not was_interrupted:
            raise
        sys.exit(INTERRUPTED)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _interrupt_again(swallowed: "sys.UnraisableHookArgs") -> None:
    if swallowed.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, _thread.interrupt_main).start()


if __name__ == "__main__":
    main()
