"""Throughput, round trips and CPU time of the link, between two processes.

python -m benchmarks.link
"""

import multiprocessing
import os
import time

import vfl
from benchmarks.relay import Relay
from protocols.channel import together
from protocols.messages import Content, Message

BULK = Message("bulk", Content.CIPHERTEXT, "Random bytes")
PING = Message("ping", Content.SETTING, "An empty message")
FRAME = 10**6
TRIPS = 10


def measure(link, frames):
    """Stream `frames` megabytes each way at once, then time some round trips."""
    data = os.urandom(FRAME)

    async def send(channel):
        for _ in range(frames):
            await channel.send(BULK, data)
        return time.perf_counter()

    async def receive(channel):
        for _ in range(frames):
            await channel.receive(BULK)

    async def ping(channel):
        steps = [lambda: channel.send(PING, b""), lambda: channel.receive(PING)]
        for step in steps if link.listening else reversed(steps):
            await step()

    async def conversation(channels):
        (channel,) = channels
        await ping(channel)
        start, cpu = time.perf_counter(), time.process_time()
        buffered, _ = await together(send(channel), receive(channel))
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        await ping(channel)
        pinged = time.perf_counter()
        for _ in range(TRIPS):
            await ping(channel)
        return {
            "Mbit/s each way": 8 * frames / seconds,
            "ms in send": 1e3 * (buffered - start),
            "ms of CPU a megabyte": 1e3 * cpu / (2 * frames),
            "ms a round trip": 1e3 * (time.perf_counter() - pinged) / TRIPS,
        }

    with link:
        return link.run(conversation)


def connector(address, code, frames):
    measure(vfl.connect(address, code), frames)


def report(name, frames, link, address):
    arguments = (address, link.code, frames)
    partner = multiprocessing.get_context("spawn").Process(target=connector, args=arguments)
    partner.start()
    figures = measure(link, frames)
    partner.join()
    print(f"{name}, {frames} MB:", ", ".join(f"{x:.2f} {unit}" for unit, x in figures.items()))


def main():
    link = vfl.listen(0)
    report("Loopback", 500, link, link.address)
    for frames in (15, 60):
        link = vfl.listen(0)
        with Relay(link.address, delay=0.025, rate=100e6) as relay:
            report("100 Mbit/s and 50 ms", frames, link, relay.address)


if __name__ == "__main__":
    main()
