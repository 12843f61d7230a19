"""Plain faust with a Table, at its default of at-least-once."""

import faust
from scoring import BROKERS, THRESHOLD, TOPIC, WINDOW, score

app = faust.App(
    "faust", broker=f"kafka://{BROKERS}", web_enabled=False, topic_partitions=4, topic_disable_leader=True
)
windows = app.Table("windows", default=list)
alerts = app.topic("peer-alerts")


@app.agent(app.topic(TOPIC, key_type=bytes))
async def judge(transactions):
    async for transaction in transactions:
        window = windows[transaction["customer_id"]]
        windows[transaction["customer_id"]] = [*window[1 - WINDOW :], transaction["amount"]]
        if (result := score(transaction["amount"], window)) > THRESHOLD:
            await alerts.send(value={"transaction_id": transaction["transaction_id"], "score": result})


faust.Worker(app, loglevel="ERROR", redirect_stdouts=False, quiet=True).execute_from_commandline()
