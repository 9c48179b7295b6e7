"""`python -m deploy`."""

from gevent import monkey

monkey.patch_all()  # Before anything imports a socket, or pyinfra would do one machine at a time.

from deploy.commands import app  # noqa: E402
from gossipknn.cli.app import main  # noqa: E402

main(app, "python -m deploy")
