"""`cardwatch demo`: simulated traffic through the engine, with a live view."""

from typing import Annotated

import typer

from cardwatch.cli.options import Config


def demo(
    seconds: Annotated[
        float, typer.Option(min=0, max=86_400, metavar="N", help="How long to take over it; 0 is flat out.")
    ] = 20,
    customers: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="How many cards.")] = 2000,
    days: Annotated[int, typer.Option(min=1, max=3650, metavar="N", help="How many simulated days.")] = 60,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same traffic.")] = 0,
    metrics_port: Annotated[
        int | None,
        typer.Option(metavar="PORT", help="Serve /metrics here.  [default: the first free from 9464]"),
    ] = None,
    config: Config = None,
) -> None:
    """Watch simulated traffic being scored. It needs no broker, and ends with a summary.

    \b
    Examples:
      cardwatch demo
      cardwatch demo --seconds 120 --days 365 --metrics-port 9500
    """
    from prometheus_client import CollectorRegistry

    from cardwatch.config import load_settings
    from cardwatch.metrics.server import MetricsServer

    settings = load_settings(config, metrics_port=metrics_port)
    registry = CollectorRegistry()
    with MetricsServer(registry, settings) as server:
        print(f"Simulating {customers:,} cards for {days} days. Metrics: {server.url}", flush=True)

        from cardwatch.cli.demo_session import Session, rehearse
        from cardwatch.cli.demo_view import watch
        from cardwatch.engine.local import is_compiled
        from cardwatch.metrics.recorder import Metrics
        from cardwatch.simulate.traffic import Simulator

        metrics = Metrics(registry)
        if not is_compiled():
            print("Compiling the scoring kernels. This happens once.", flush=True)
        rehearse(settings)
        session = Session(settings, Simulator(customers, seed), metrics)
        server.set_ready()
        watch(session, days, seconds)
