"""A simulated worker with only the four required operations, over a driver that packs small buffers into blocks.

usage: four_operations.py [BYTES THAT EACH ALLOCATION LOSES] [N]

The Nth large allocation takes 2.5 seconds, and keeps a block for good.
"""

import json
import os
import sys
import time

BLOCK = 2 << 20
LOSS = int(sys.argv[1]) if len(sys.argv) > 1 else 0
COSTLY = int(sys.argv[2]) if len(sys.argv) > 2 else 0


def blocks(size):
    return -(-size // BLOCK) * BLOCK


live, small, large, count = {}, 0, 0, 0
print(json.dumps({"protocol": 1, "simulated": True}), flush=True)
for line in sys.stdin:
    request, reply = json.loads(line), {}
    if request["op"] == "alloc":
        size = live[request["id"]] = request["size"]
        small += LOSS + (size if size <= BLOCK // 2 else 0)
        large += blocks(size) if size > BLOCK // 2 else 0
        count += size > BLOCK
        if size > BLOCK and count == COSTLY:
            large += BLOCK
            time.sleep(2.5)
        reply = {"address": request["id"]}
    elif request["op"] == "free":
        size = live.pop(request["buffer"]["id"])
        small -= size if size <= BLOCK // 2 else 0
        large -= blocks(size) if size > BLOCK // 2 else 0
    elif request["op"] == "read":
        reply = {"free": (79 << 30) - blocks(small) - large}
    elif request["op"] != "select":
        reply = {"error": "unsupported", "message": request["op"]}
    # Tests run tens of thousands of rounds, and an unbuffered `print` would wake the reader twice for each reply.
    os.write(1, f"{json.dumps(reply)}\n".encode())
