# Renders a nested document with the standard library, some 25 frames deep, and prints the seconds that took.
import pprint
import time


def document(depth):
    return {str(i): [document(depth - 1), "text " * 9] for i in range(2)} if depth else list(range(30))


data = document(6)
start = time.perf_counter()
for _ in range(60):
    pprint.pformat(data)
print("seconds:", time.perf_counter() - start)
