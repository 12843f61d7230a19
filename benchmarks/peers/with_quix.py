"""Quix Streams with a state window, at its default of at-least-once."""

from quixstreams import Application, State
from scoring import BROKERS, THRESHOLD, TOPIC, WINDOW, score


def judge(transaction: dict, state: State) -> dict:
    window = state.get("window", [])
    state.set("window", [*window[1 - WINDOW :], transaction["amount"]])
    return {"transaction_id": transaction["transaction_id"], "score": score(transaction["amount"], window)}


app = Application(BROKERS, consumer_group="quix", auto_offset_reset="earliest", loglevel="ERROR")
frame = app.dataframe(app.topic(TOPIC, value_deserializer="json")).apply(judge, stateful=True)
frame.filter(lambda row: row["score"] > THRESHOLD).to_topic(app.topic("peer-alerts", value_serializer="json"))
app.run()
