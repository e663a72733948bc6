"""Run `vfl`, and die without warning on the way to sending one message.

python -m tests.support.dying KIND NUMBER SIGNAL ARGUMENTS...
"""

import asyncio
import os
import signal
import sys

from protocols.channel import Channel
from vfl.cli import run

name, number, how, *arguments = sys.argv[1:]
left, send = int(number), Channel.send


async def send_or_die(channel, kind, data):
    global left
    left -= kind.name == name
    if left == 0:
        left = -1
        os.kill(os.getpid(), signal.Signals[how])
        await asyncio.Future()
    await send(channel, kind, data)


Channel.send = send_or_die
sys.exit(run(arguments))
