# Formats some of the standard library with the library's own tools, and compares that with the source.
import ast
import difflib
import inspect
import sys


def parse(source):
    return ast.parse(source)


def write(tree):
    return ast.unparse(tree)


def compare(old, new):
    return list(difflib.unified_diff(old.splitlines(), new.splitlines()))


def tidy(rounds):
    for module in [ast, difflib, inspect] * rounds:
        with open(module.__file__, encoding="utf-8") as file:
            source = file.read()
        compare(source, write(parse(source)))


tidy(int(sys.argv[1]) if sys.argv[1:] else 10)
