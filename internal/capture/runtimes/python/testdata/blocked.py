# Uses only built-in modules, so that it runs in a guest. One thread stays blocked, and the
# other spins and sleeps in turn, for as many turns as the argument says.
import _thread
import sys
import time


def stuck(lock):
    lock.acquire()  # stays


def nap():
    time.sleep(0.02)  # naps


def spin():
    until = time.thread_time() + 0.02
    while time.thread_time() < until:
        for i in range(2000): i * i


lock = _thread.allocate_lock()
lock.acquire()
_thread.start_new_thread(stuck, (lock,))
nap()
print("ready", flush=True)
for _ in range(int(sys.argv[1])):
    spin()
    nap()
