"""An application that uses redis-py."""

import threading
import time
from typing import Any

from application import (
    CA_FILE,
    HOST,
    KEY_COUNT,
    MODE,
    PASSWORD,
    PAUSE,
    PORT,
    SENTINEL_GROUP,
    SENTINEL_HOST,
    USERNAME,
    expect,
    report,
    say,
)
from redis import Redis, RedisCluster, Sentinel
from redis.backoff import ExponentialBackoff
from redis.client import PubSub
from redis.retry import Retry

NAME = "redis-py"


def connect() -> tuple[Redis | RedisCluster, PubSub]:
    client: Redis | RedisCluster
    # manual: begin
    login: dict[str, Any] = {"username": USERNAME, "password": PASSWORD}
    if MODE == "Service":
        client = Redis(host=HOST, port=PORT, **login)
        subscription = client.pubsub()
    elif MODE == "Sentinel":
        # Unlike the other two, this client does not retry by itself.
        options: dict[str, Any] = {"retry": Retry(ExponentialBackoff(cap=1, base=0.01), 10)}
        if CA_FILE:
            options |= {"ssl": True, "ssl_ca_certs": CA_FILE}
        sentinel = Sentinel([(SENTINEL_HOST, 26379)], sentinel_kwargs=options)
        client = sentinel.master_for(SENTINEL_GROUP, **login, **options)
        subscription = client.pubsub()
    elif MODE == "Cluster":
        client = RedisCluster(host=HOST, port=PORT, **login)
        # Its own pubsub() stays with one node. Every node gets every message, so any will do.
        subscription = Redis(host=HOST, port=PORT, **login).pubsub()
    # manual: end
    else:
        raise SystemExit(f"{NAME} has no mode {MODE}")
    return client, subscription


def listen(subscription: PubSub) -> None:
    while True:
        try:
            message = subscription.get_message(timeout=1)
            if message and message["type"] == "message":
                say("message")
        except Exception as error:
            report(error)
            time.sleep(PAUSE)


def run_round(client: Redis | RedisCluster) -> None:
    value = str(time.time_ns()).encode()
    for index in range(KEY_COUNT):
        key = f"{NAME}:{index}"
        client.set(key, value)
        expect(key, client.get(key), value)
    client.publish(NAME, value)


def main() -> None:
    client, subscription = connect()
    subscription.subscribe(NAME)
    threading.Thread(target=listen, args=[subscription], daemon=True).start()
    while True:
        try:
            run_round(client)
            say("commands")
        except Exception as error:
            report(error)
        time.sleep(PAUSE)


if __name__ == "__main__":
    main()
