"""An application that uses valkey-py, verifies names, and reads its mounted connection Secret.

It writes without pause over one client that it keeps, and over a new one each time. It never retries.
Each second it prints how many writes have worked and failed, and which password and CA it has.
"""

import hashlib
import json
import os
import time
from pathlib import Path

from valkey import Valkey, ValkeyCluster
from valkey.backoff import NoBackoff
from valkey.retry import Retry

SECRET = Path("/connection")
IDENTITY = Path("/identity")


def read(key: str) -> str:
    return (SECRET / key).read_text()


def connect() -> Valkey | ValkeyCluster:
    has_identity = (IDENTITY / "tls.key").exists()
    kind = ValkeyCluster if os.environ["MODE"] == "Cluster" else Valkey
    return kind(
        host=read("host"),
        port=int(read("tls-port")),
        username=read("username"),
        password=read("password"),
        ssl=True,
        ssl_check_hostname=True,
        ssl_ca_certs=str(SECRET / "ca.crt"),
        ssl_certfile=str(IDENTITY / "tls.crt") if has_identity else None,
        ssl_keyfile=str(IDENTITY / "tls.key") if has_identity else None,
        socket_timeout=10,
        retry=Retry(NoBackoff(), 0),
    )


def main() -> None:
    kept = connect()
    written, failures = 0, list[str]()
    while True:
        secret = hashlib.sha256((read("password") + read("ca.crt")).encode()).hexdigest()
        try:
            fresh = connect()
            for number in range(20):
                for client in (kept, fresh):
                    client.set(f"app:{number}", written)
                    written += 1
                time.sleep(0.03)
            fresh.close()
        except Exception as error:  # noqa: BLE001 - whatever it is, an application would see it
            failures.append(repr(error))
            time.sleep(0.5)
        print(json.dumps({"written": written, "failures": failures[:3], "secret": secret}), flush=True)


if __name__ == "__main__":
    main()
