"""`cardwatch topics`: what a cluster's administrator must set up."""

import shlex
from typing import Annotated

import typer

from cardwatch.cli.kafka_options import Name
from cardwatch.cli.options import Config


def topics(
    worker: Annotated[str, typer.Option(metavar="USER", help="Who runs `worker`.")] = "cardwatch",
    producer: Annotated[str | None, typer.Option(metavar="USER", help="Who runs `produce`.")] = None,
    analyst: Annotated[
        str | None, typer.Option(metavar="USER", help="Who runs `alerts`, `control` and `controls`.")
    ] = None,
    shards: Annotated[int | None, typer.Option(metavar="N", help="As the workers will have it.")] = None,
    name: Name = None,
    config: Config = None,
) -> None:
    """Print a script that creates the topics and ACLs with Kafka's own tools.

    It is for clusters where Cardwatch may not create topics. This command contacts no broker.

    \b
    Examples:
      cardwatch topics --worker fraud --producer switch --analyst desk > setup.sh
      sh setup.sh --bootstrap-server kafka:9093 --command-config admin.properties
    """
    from cardwatch.agents.delivery.layout import worker_topics
    from cardwatch.agents.grants import analyst_grants, producer_grants, worker_grants
    from cardwatch.agents.topics import creation_options
    from cardwatch.config import load_settings

    settings = load_settings(config, name=name, shards=shards)
    print("#!/bin/sh\n# Arguments such as --bootstrap-server go to each tool.\nset -e")
    for topic in worker_topics(settings):
        print(f'kafka-topics.sh "$@" {creation_options(topic)}')
    for user, grants in ((worker, worker_grants), (producer, producer_grants), (analyst, analyst_grants)):
        for grant in grants(settings) if user else ():
            options = ["--add", "--allow-principal", f"User:{user}"]
            options += [word for operation in grant.operations for word in ("--operation", operation)]
            options += [word for resource in grant.names for word in (f"--{grant.kind}", resource)]
            options += ["--resource-pattern-type", "prefixed"] if grant.prefixed else []
            print(f'kafka-acls.sh "$@" {shlex.join(options)}')
