# The program of the first profile, in Python. See docs/guides/python-or-java.md.


def make_log(lines):
    return [f"user{i * 7919 % (lines // 5):05} GET /item/{i} 200" for i in range(lines)]


def count_visitors(log):
    seen = []
    for line in log:
        user = line.split()[0]
        if user not in seen:
            seen.append(user)
    return len(seen)


def main():
    print(count_visitors(make_log(20_000)), "visitors")


main()
