"""Where the `gossipknn` command starts. It imports little, to be ready for Ctrl-C at once."""

import gc
import signal
import sys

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
        gc.freeze()  # Or Python, as it ends, spends a fifth of a short command collecting garbage.


def _interrupt_again(swallowed: "sys.UnraisableHookArgs") -> None:
    """At the next call of any function: raised here, it would be swallowed too."""

    def at_next_call(_frame: object, event: str, _argument: object) -> None:
        if event == "call":
            raise KeyboardInterrupt  # Which also takes this function off.

    if swallowed.exc_type is KeyboardInterrupt:
        sys.setprofile(at_next_call)


if __name__ == "__main__":
    main()
