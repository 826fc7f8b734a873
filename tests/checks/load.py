"""Requests a URL at a steady rate until standard input closes, then prints each outcome.

The cluster tests run this file inside the lab's network, where a Service's address answers.
"""

import http.client
import json
import select
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing


def answered(address, path):
    try:
        with closing(http.client.HTTPConnection(address, 80, timeout=30)) as link:
            link.request("GET", path)
            reply = link.getresponse()
            return reply.status == 200 and bool(reply.read())
    except (OSError, http.client.HTTPException):
        return False


def main(address, path):
    with ThreadPoolExecutor(300) as pool:
        sent = [pool.submit(answered, address, path)]
        print("started", flush=True)
        while not select.select([sys.stdin], [], [], 0.1)[0]:
            sent.append(pool.submit(answered, address, path))
    print(json.dumps([request.result() for request in sent]))


if __name__ == "__main__":
    main(*sys.argv[1:])
