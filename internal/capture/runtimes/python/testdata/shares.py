# Divides its CPU time among functions of each kind, in tenths by the clock of each thread.
# The argument is the seconds in all.
import asyncio
import os
import sys
import threading
import time
import zlib

UNIT = float(sys.argv[1]) / 10
DATA = os.urandom(100_000)


def spin(units):
    until = time.thread_time() + units * UNIT
    while time.thread_time() < until:
        total = 0
        for i in range(2000): total += i * i  # the hot line


class Shape:
    def __init__(self):
        spin(2)


def generator():
    for _ in range(10):
        spin(0.1)
        yield


async def coroutine():
    await asyncio.sleep(0)
    spin(1)


def größe(_):
    spin(0.5)
    return 0


def compress():
    until = time.thread_time() + UNIT
    while time.thread_time() < until:
        zlib.compress(DATA)


def in_thread():
    spin(2)


def in_child():
    spin(2)


def main():
    Shape()
    for _ in generator():
        pass
    asyncio.run(coroutine())
    sorted([1, 2], key=größe)
    compress()
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
    if os.fork() == 0:
        in_child()
        os._exit(0)
    os.wait()


main()
