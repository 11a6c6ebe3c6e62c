import gc

import click

from tune.cli import options


@click.command(cls=options.Command)
@click.option("--port", type=click.IntRange(0, 65535), default=8642, show_default=True, help="0 picks one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
def dashboard(port: int, host: str, storage: str | None) -> None:
    """Show the studies in a browser, and follow those that are running."""
    from tune.dashboard.server import Server
    from tune.spec.options import DEFAULT_STORAGE

    gc.set_threshold(100_000)  # Otherwise the collector rescans a large study's millions of objects.
    server = Server(storage or DEFAULT_STORAGE, host, port)
    if not server.is_private:
        click.echo("Anyone who can reach this machine can read the studies: there is no login.", err=True)
    click.echo(f"Showing {server.reader.storage} at {server.url} (Ctrl-C stops it)")
    server.run()
    raise KeyboardInterrupt  # The server returns only when it is interrupted.
